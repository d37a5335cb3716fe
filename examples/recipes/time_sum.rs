//! Times the reproducible sum beside `MPI_Allreduce`, with one shard on each rank. The difference
//! is what a fixed order of addition costs on your own network.
//!
//! ```sh
//! cargo build --release -p recipes --features mpi --example time_sum
//! mpirun -n 2 target/release/examples/time_sum
//! ```

use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;
use replica_group::{Communicator, Error, Result};

/// The numbers of `f32` to sum: 4 KiB, 4 MiB and 64 MiB on each rank.
const LENGTHS: [usize; 3] = [1 << 10, 1 << 20, 1 << 24];
/// Odd, so that the median is one of the times.
const REPEATS: usize = 21;

fn main() -> Result<()> {
    Communicator::run(|world| {
        if world.world_size() == 1 {
            println!("start this on two or more ranks, with mpirun");
            return Ok(());
        }
        for length in LENGTHS {
            compare(world, length)?;
        }
        Ok(())
    })
}

/// Times both sums on `length` values. They take turns, so that a busy moment slows both alike.
fn compare(world: &Communicator, length: usize) -> Result<()> {
    let ranks = world.world_size();
    // Small whole numbers add exactly in any order, so the two sums have to be equal.
    let values = vec![world.rank() as f32; length];
    let mut mpi_sum = vec![1f32; length];

    let mut our_times = Vec::new();
    let mut mpi_times = Vec::new();
    for _ in 0..REPEATS {
        // `sum_shards` takes each shard's values for its own, so copy them before the clock starts.
        let mut own_shard = values.clone();

        // Without a barrier, a rank's time would include its wait for the others to arrive.
        world.barrier()?;
        let start = Instant::now();
        let our_sum = world.sum_shards(ranks, |_shard| {
            Ok::<_, Error>(std::mem::take(&mut own_shard))
        })?;
        our_times.push(start.elapsed());

        world.barrier()?;
        let start = Instant::now();
        let mpi_world = SimpleCommunicator::world();
        mpi_world.all_reduce_into(&values[..], &mut mpi_sum[..], SystemOperation::sum());
        mpi_times.push(start.elapsed());

        assert_eq!(our_sum, mpi_sum);
    }

    if world.rank() == 0 {
        let ours = median(our_times);
        let mpi = median(mpi_times);
        println!(
            "{length:>9} f32 on {ranks} ranks: sum_shards {ours:>9.2?}, MPI_Allreduce {mpi:>9.2?}"
        );
    }
    Ok(())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
