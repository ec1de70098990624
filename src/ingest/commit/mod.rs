//! Makes staged files appear at the destination, so that a crash or a rival leaves nothing that cannot be repaired.

mod liveness;
mod manifest;
mod naming;
mod publish;
mod repair;
mod staging;
mod summary;

pub use manifest::{MANIFEST_PREFIX, is_manifest};
pub use naming::{Template, push_partition};
pub use publish::{Addition, Change, publish};
pub use repair::{Repairs, WRITE_ID_KEY, repair};
pub use staging::Staging;
pub use summary::Summaries;
