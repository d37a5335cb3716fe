//! Sharing positions among sources by one set of weights, so that every prefix is near every share.
//!
//! # Method
//!
//! The sources are the leaves of a Huffman tree on their weights, and each inner node is a
//! [`Fork`]. A position enters at the root. The leaf that it reaches is its source, and its number
//! among that leaf's arrivals says which of the source's samples it is.
//!
//! A fork is never over half an arrival from its share. An error at some node reaches a leaf below
//! it scaled by the leaf's part of that node's weight. Going up a Huffman tree, the weights grow at
//! least as fast as the Fibonacci numbers, so the errors sum to at most half of
//! `1 + 1 + 1/2 + 1/3 + 1/5 + …`. That is the invariant: a source is always within 1.68 samples of
//! its share. After as many positions as the weights sum to, every count is exact.
//!
//! Picking the source that is furthest behind would be about as even, but it has to be replayed
//! from the start. Here any position takes one walk down the tree.
//!
//! A tree can also be given each source's *debt*: its ideal count so far less its real one. Each
//! fork then leans towards the side that is owed more than its part of the debt under both.
//!
//! The shape of the tree, ties included, is frozen.
//!
//! # Example
//!
//! A, B and C weigh 1, 2 and 3. The two lightest are joined first, and then those and C.
//!
//! ```text
//!       6            position      0 1 2 3 4 5
//!     C   3          at the root   C · C · C ·
//!        A B         below it        B   A   B
//! ```

use crate::order::fork::{Branch, Fork};

/// Frozen: debts are fixed-point numbers with this many bits after the point.
pub(super) const DEBT_BITS: u32 = 32;

/// Stands for the leaf of a source that has no weight.
const NO_LEAF: u32 = u32::MAX;

/// A Huffman tree of forks.
#[derive(Debug)]
pub(super) struct Tree {
    /// Each node is followed by those on its left, and then by those on its right.
    nodes: Vec<Node>,
    /// The source at each leaf, from left to right.
    sources: Vec<u32>,
    /// The leaf of each source.
    leaves: Vec<u32>,
}

/// A fork, in half the memory, and the size of its left side.
#[derive(Debug, Clone, Copy, Default)]
struct Node {
    left: u64,
    total: u64,
    /// The fork's offset is `lead × total + remainder`.
    remainder: u64,
    lead: i32,
    left_leaves: u32,
}

impl Node {
    #[inline]
    fn fork(&self) -> Fork {
        Fork {
            left: self.left,
            total: self.total,
            offset: i128::from(self.lead) * i128::from(self.total) + i128::from(self.remainder),
        }
    }
}

/// A node and all that is under it, or else one leaf.
#[derive(Clone, Copy)]
struct Subtree {
    node: usize,
    first_leaf: usize,
    leaves: usize,
}

impl Tree {
    /// The tree for each source's weight and debt. Equal weights are taken in the order of
    /// `sources`, which lists them all. One at least has a weight.
    pub(super) fn new(
        sources: impl Iterator<Item = usize>,
        weights: &[u64],
        debts: &[i128],
    ) -> Tree {
        let mut weighted: Vec<usize> = sources.filter(|&source| weights[source] > 0).collect();
        weighted.sort_by_key(|&source| weights[source]);

        let mut tree = Tree {
            nodes: Vec::with_capacity(weighted.len() - 1),
            sources: Vec::with_capacity(weighted.len()),
            leaves: vec![NO_LEAF; weights.len()],
        };
        let groups = join_lightest(&weighted, weights);
        tree.lay_out(&groups, groups.len() - 1, debts);
        tree
    }

    /// Adds the nodes and leaves of a group, and gives the debt under it.
    fn lay_out(&mut self, groups: &[Group], group: usize, debts: &[i128]) -> i128 {
        let [left, right] = match groups[group].members {
            Members::Pair(sides) => sides.map(|side| side as usize),
            Members::Source(source) => {
                self.leaves[source as usize] = self.sources.len() as u32;
                self.sources.push(source);
                return debts[source as usize];
            }
        };

        // The node goes before its sides, but is known only after them. The recursion is under 100
        // deep, since the weights on a path grow like the Fibonacci numbers.
        let node = self.nodes.len();
        self.nodes.push(Node::default());
        let first_leaf = self.sources.len();
        let left_debt = self.lay_out(groups, left, debts);
        let left_leaves = self.sources.len() - first_leaf;
        let debt = left_debt + self.lay_out(groups, right, debts);

        let fork = Fork::new(groups[left].weight, groups[group].weight);
        let total = i128::from(fork.total);
        let owed = (left_debt * total - debt * i128::from(fork.left)) >> DEBT_BITS;
        let offset = fork.offset + owed;
        self.nodes[node] = Node {
            left: fork.left,
            total: fork.total,
            remainder: offset.rem_euclid(total) as u64,
            // Each of at most 2^22 sources is owed a few samples, so this fits.
            lead: offset.div_euclid(total) as i32,
            left_leaves: left_leaves as u32,
        };
        debt
    }

    fn root(&self) -> Subtree {
        Subtree {
            node: 0,
            first_leaf: 0,
            leaves: self.sources.len(),
        }
    }

    /// The fork at the top of a subtree that is not one leaf, and its two sides.
    #[inline]
    fn split(&self, subtree: Subtree) -> (Fork, [Subtree; 2]) {
        let node = &self.nodes[subtree.node];
        let left_leaves = node.left_leaves as usize;
        let left = Subtree {
            node: subtree.node + 1,
            first_leaf: subtree.first_leaf,
            leaves: left_leaves,
        };
        // The left side has one node fewer than it has leaves.
        let right = Subtree {
            node: subtree.node + left_leaves,
            first_leaf: subtree.first_leaf + left_leaves,
            leaves: subtree.leaves - left_leaves,
        };
        (node.fork(), [left, right])
    }

    /// Sends consecutive arrivals down the tree, and gives `visit` each source that gets any.
    pub(super) fn route(&self, arrivals: Branch<'_>, visit: &mut impl FnMut(usize, Branch<'_>)) {
        self.route_below(self.root(), arrivals, visit);
    }

    fn route_below(
        &self,
        subtree: Subtree,
        arrivals: Branch<'_>,
        visit: &mut impl FnMut(usize, Branch<'_>),
    ) {
        if subtree.leaves == 1 {
            return visit(self.sources[subtree.first_leaf] as usize, arrivals);
        }
        let (fork, [left, right]) = self.split(subtree);
        let [to_left, to_right] = fork.route(arrivals);
        if !to_left.tickets.is_empty() {
            self.route_below(left, to_left, visit);
        }
        if !to_right.tickets.is_empty() {
            self.route_below(right, to_right, visit);
        }
    }

    /// Adds to each source's count what it gets of the first `arrivals`.
    pub(super) fn add_counts(&self, arrivals: u64, counts: &mut [u64]) {
        let mut pending = vec![(self.root(), arrivals)];
        while let Some((subtree, arrivals)) = pending.pop() {
            if subtree.leaves == 1 {
                counts[self.sources[subtree.first_leaf] as usize] += arrivals;
                continue;
            }
            let (fork, [left, right]) = self.split(subtree);
            let lefts = fork.sent_left(arrivals);
            pending.push((left, lefts));
            pending.push((right, arrivals - lefts));
        }
    }

    /// The forks from the root to a source, each turned so that the source is on its left. A source
    /// without weight has no path.
    fn path(&self, source: usize) -> Option<Vec<Fork>> {
        let leaf = self.leaves[source];
        if leaf == NO_LEAF {
            return None;
        }

        let mut path = Vec::new();
        let mut subtree = self.root();
        while subtree.leaves > 1 {
            let (fork, [left, right]) = self.split(subtree);
            if (leaf as usize) < right.first_leaf {
                path.push(fork);
                subtree = left;
            } else {
                path.push(fork.mirrored());
                subtree = right;
            }
        }
        Some(path)
    }

    /// How many of the first `arrivals` reach a source.
    pub(super) fn count(&self, source: usize, arrivals: u64) -> u64 {
        let Some(path) = self.path(source) else {
            return 0;
        };
        let mut count = arrivals;
        for fork in path {
            count = fork.sent_left(count);
        }
        count
    }

    /// The arrival at the root that becomes a source's arrival `number`, if one under 2^64 does.
    pub(super) fn arrival_of(&self, source: usize, number: u64) -> Option<u64> {
        let mut arrival = number;
        for fork in self.path(source)?.into_iter().rev() {
            arrival = fork.arrival_of_left(arrival)?;
        }
        Some(arrival)
    }
}

/// Sources that Huffman's algorithm has joined so far.
struct Group {
    weight: u64,
    members: Members,
}

#[derive(Clone, Copy)]
enum Members {
    Source(u32),
    /// Two earlier groups, the lighter first.
    Pair([u32; 2]),
}

/// Huffman's algorithm, on sources sorted by weight. The last group holds them all.
fn join_lightest(sorted: &[usize], weights: &[u64]) -> Vec<Group> {
    let mut groups = Vec::with_capacity(2 * sorted.len());
    for &source in sorted {
        groups.push(Group {
            weight: weights[source],
            members: Members::Source(source as u32),
        });
    }

    // Pairs are made in order of weight too. So the lightest group that is left is the next single
    // source or the next pair, and no heap is needed. The single one wins a tie.
    let mut next_single = 0;
    let mut next_pair = sorted.len();
    for _ in 1..sorted.len() {
        let mut sides = [0; 2];
        for side in &mut sides {
            let takes_single = next_single < sorted.len()
                && (next_pair == groups.len()
                    || groups[next_single].weight <= groups[next_pair].weight);
            if takes_single {
                *side = next_single;
                next_single += 1;
            } else {
                *side = next_pair;
                next_pair += 1;
            }
        }
        groups.push(Group {
            weight: groups[sides[0]].weight + groups[sides[1]].weight,
            members: Members::Pair(sides.map(|side| side as u32)),
        });
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::order::fork::Tickets;

    #[test]
    fn the_worked_example() {
        let tree = Tree::new(0..3, &[1, 2, 3], &[0; 3]);
        let mut tickets = Tickets::new(6);

        let mut order = [' '; 6];
        tree.route(tickets.arriving(0), &mut |source, arrivals| {
            for &ticket in arrivals.tickets.iter() {
                order[usize::from(ticket)] = ['A', 'B', 'C'][source];
            }
        });
        assert_eq!(String::from_iter(order), "CBCACB");
    }
}
