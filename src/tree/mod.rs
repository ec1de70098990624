//! Names and inodes.

mod columns;
mod entries;
mod inodes;

pub use columns::projection;
pub use entries::{Child, Content, Entries, Live, TABLES, view_name};
pub use inodes::{Inode, Inodes, ROOT};

/// The kernel's limit on a name.
const MAX_NAME_BYTES: usize = 255;
