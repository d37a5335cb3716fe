//! Times the reproducible sum beside `MPI_Allreduce`, with one shard on each rank.
//!
//! Build it with `cargo build --release -p replica-group --features mpi --example time_sum`, and start it with mpirun.

use std::time::Instant;

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;
use replica_group::{Communicator, Error, Result};

fn main() -> Result<()> {
    Communicator::run(|world| {
        if world.world_size() == 1 {
            println!("start this on two or more ranks, with mpirun");
            return Ok(());
        }
        for len in [1 << 10, 1 << 20, 1 << 24] {
            let (values, mut theirs, mut seconds) = (
                vec![world.rank() as f32; len],
                vec![1f32; len],
                [Vec::new(), Vec::new()],
            );
            for _ in 0..21 {
                let mut own = Some(values.clone());
                world.barrier()?;
                let start = Instant::now();
                let ours = world.sum_shards(world.world_size(), |_| {
                    Ok::<_, Error>(own.take().unwrap_or_default())
                })?;
                seconds[0].push(start.elapsed());

                world.barrier()?;
                let start = Instant::now();
                SimpleCommunicator::world().all_reduce_into(
                    &values[..],
                    &mut theirs[..],
                    SystemOperation::sum(),
                );
                seconds[1].push(start.elapsed());
                assert_eq!(ours, theirs);
            }
            let [ours, peer] = seconds.map(|mut seconds| *seconds.select_nth_unstable(10).1);
            if world.rank() == 0 {
                println!(
                    "{len:>9} f32 on {} ranks: sum_shards {ours:>9.2?}, MPI_Allreduce {peer:>9.2?}",
                    world.world_size()
                );
            }
        }
        Ok(())
    })
}
