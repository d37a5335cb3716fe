//! Many sources of one weight take turns in a new order each time round.
//!
//! A tree alone would give them the same order for ever, whatever the key. Each of a thousand equal
//! classes would then always share its batch with the same few, and a dropped tail would always
//! hold the same ones. So they form a *team*, which is one leaf of the tree and weighs as much as
//! all its members.
//!
//! The team's arrivals come in *rounds* of one for each member, and each round is shuffled by a key
//! of its own. The invariant is that a member is under one sample from the mean of its team. The
//! team's own error is shared among its members, so the tree's bound holds for each. Members also
//! have equal debts, so that paying the team pays each what it is owed. All of this is frozen.
//!
//! # Example
//!
//! A team of eight has 20 of the first positions. Every member then has 2 samples, and the first
//! four of round 2 have a third.

use det_rng::{Key, Permutation};

use super::sources::Sources;
use crate::order::fork::{Branch, Ticket};
use crate::order::shuffle::Shuffle;

/// Frozen: the fewest sources in a team. Most batches hold all of a smaller group anyway, and a
/// shuffle for every few samples would be slow.
const MIN_MEMBERS: usize = 8;

/// The teams of one phase.
#[derive(Default)]
pub(super) struct Teams {
    list: Vec<Team>,
    /// Each source's place in a team, if it has one. It is empty where there are no teams.
    seats: Vec<Option<Seat>>,
}

#[derive(Clone, Copy)]
struct Seat {
    team: u32,
    member: u32,
}

/// Sources of equal weight and debt.
pub(super) struct Team {
    /// In the order of their names.
    members: Vec<u32>,
    key: Key,
}

impl Teams {
    /// Forms the teams of the phase at `start`. An unshuffled mixture has none.
    pub(super) fn new(sources: &Sources, start: u64, weights: &[u64], debts: &[i128]) -> Teams {
        let mut teams = Teams::default();
        let mut weighted: Vec<usize> = sources.by_name().filter(|&it| weights[it] > 0).collect();
        weighted.sort_by_key(|&source| (weights[source], debts[source]));

        let alike = weighted.chunk_by(|&a, &b| weights[a] == weights[b] && debts[a] == debts[b]);
        for members in alike.filter(|members| members.len() >= MIN_MEMBERS) {
            let Some(key) = sources.team_key(members[0], start) else {
                break;
            };
            teams.seats.resize(weights.len(), None);
            for (member, &source) in members.iter().enumerate() {
                teams.seats[source] = Some(Seat {
                    team: teams.list.len() as u32,
                    member: member as u32,
                });
            }
            let members = members.iter().map(|&source| source as u32).collect();
            teams.list.push(Team { members, key });
        }
        teams
    }

    /// Gives each team's whole weight and debt to its captain, who stands for it in the tree.
    pub(super) fn merge(&self, weights: &mut [u64], debts: &mut [i128]) {
        for team in &self.list {
            weights[team.captain()] *= team.len();
            debts[team.captain()] *= i128::from(team.len());
            for &source in &team.members[1..] {
                weights[source as usize] = 0;
            }
        }
    }

    /// Shares what each captain has counted among its team.
    pub(super) fn share_counts(&self, counts: &mut [u64]) {
        for team in &self.list {
            let arrivals = counts[team.captain()];
            let round = arrivals / team.len();
            for (turn, member) in (0..).zip(team.order_of(round)) {
                let has_come = turn < arrivals % team.len();
                counts[team.members[member as usize] as usize] = round + u64::from(has_come);
            }
        }
    }

    /// A source's team, and its number among the members.
    #[inline]
    pub(super) fn of(&self, source: usize) -> Option<(&Team, u64)> {
        let seat = (*self.seats.get(source)?)?;
        Some((&self.list[seat.team as usize], seat.member.into()))
    }
}

impl Team {
    pub(super) fn captain(&self) -> usize {
        self.members[0] as usize
    }

    fn len(&self) -> u64 {
        self.members.len() as u64
    }

    /// The member that has each turn of a round.
    fn order_of(&self, round: u64) -> Permutation {
        Permutation::new(self.key.child(round), self.len()).expect("the members are in memory")
    }

    fn turn_of(&self, member: u64, round: u64) -> u64 {
        let turn = self.order_of(round).position_of(member);
        turn.expect("the member exists")
    }

    /// How many of the team's first `arrivals` a member gets.
    pub(super) fn count(&self, member: u64, arrivals: u64) -> u64 {
        let round = arrivals / self.len();
        round + u64::from(self.turn_of(member, round) < arrivals % self.len())
    }

    /// The team's arrival that becomes a member's arrival `number`, unless it is past 2^64.
    pub(super) fn arrival_of(&self, member: u64, number: u64) -> Option<u64> {
        let before_round = number.checked_mul(self.len())?;
        before_round.checked_add(self.turn_of(member, number))
    }

    /// Gives `visit` each member that gets any of the team's arrivals, with its number for the
    /// first of them, and their tickets.
    pub(super) fn route(
        &self,
        arrivals: &Branch<'_>,
        visit: &mut impl FnMut(usize, u64, &[Ticket]),
    ) {
        // Each arrival's member, and its offset among these arrivals.
        let mut dealt: Vec<(u32, u32)> = Vec::with_capacity(arrivals.tickets.len());
        while dealt.len() < arrivals.tickets.len() {
            let arrival = arrivals.first + dealt.len() as u64;
            let left = (arrivals.tickets.len() - dealt.len()) as u64;
            let turn = arrival % self.len();
            let order = Shuffle::On(self.order_of(arrival / self.len()));
            order.visit(turn..self.len().min(turn + left), |member| {
                dealt.push((member as u32, dealt.len() as u32));
            });
        }

        // A member's arrivals are one from each of consecutive rounds, so they make one run.
        dealt.sort_unstable();
        let mut tickets = Vec::new();
        for run in dealt.chunk_by(|(member, _), (next, _)| member == next) {
            tickets.clear();
            for &(_, offset) in run {
                tickets.push(arrivals.tickets[offset as usize]);
            }
            let (member, first_offset) = run[0];
            let first_round = (arrivals.first + u64::from(first_offset)) / self.len();
            visit(
                self.members[member as usize] as usize,
                first_round,
                &tickets,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        let team = Team {
            members: (0..8).collect(),
            key: Key::new(0),
        };
        let in_round_2 = team.order_of(2).into_iter();
        let counts: Vec<u64> = in_round_2.map(|member| team.count(member, 20)).collect();
        assert_eq!(counts, [3, 3, 3, 3, 2, 2, 2, 2]);
    }
}
