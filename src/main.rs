#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// With one arena and small thread caches, a buffer that any thread frees serves the next job, and memory does not
/// grow with the number of waiting readers. Huge pages spare a scan most of its page faults. A block of 32 MiB or
/// more goes back to the kernel at once, and others after a second.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 85] =
    b"narenas:1,tcache_max:1024,dirty_decay_ms:1000,thp:always,oversize_threshold:33554432\0";

fn main() -> std::process::ExitCode {
    parquetfs::cli::main()
}
