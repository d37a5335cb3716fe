//! AReaL's allocators, which deal items of given lengths into groups.
//!
//! "Item" and "group" are AReaL's words. An item is a row, or several that stay together, and a
//! group becomes a part of a plan. Each allocator returns groups of indices in AReaL's own order,
//! so every rule for breaking a tie in these files is frozen.

mod balanced;
mod checks;
mod differencing;
mod fewest_items;

pub use balanced::balanced_greedy;
pub use differencing::kk;
pub use fewest_items::ffd;
