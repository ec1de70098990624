#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// With one arena and small thread caches, a buffer that any thread frees serves the next job, and memory does not
/// grow with the number of waiting readers. Huge pages spare a scan most of its page faults.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 58] = b"narenas:1,oversize_threshold:0,tcache_max:4096,thp:always\0";

fn main() -> std::process::ExitCode {
    parquetfs::cli::main()
}
