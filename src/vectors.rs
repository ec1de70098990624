//! The processor's vector instructions, chosen at run time.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The widest that the processor has. Tests narrow it with `PARQUETFS_VECTORS`, to run the code of older ones.
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        let widest = Level::new();
        let narrowed = match std::env::var("PARQUETFS_VECTORS").as_deref() {
            Ok("baseline") => Some(Level::baseline()),
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => widest.as_avx2().map(Level::Avx2),
            _ => None,
        };
        narrowed.unwrap_or(widest)
    });
    *LEVEL
}

/// Compiles the body once for each level, and runs the best. All that it calls must be `#[inline(always)]`.
macro_rules! vectorized {
    (|$simd:pat_param| $body:expr) => {
        fearless_simd::dispatch!($crate::vectors::level(), $simd => $body)
    };
}
pub(crate) use vectorized;
