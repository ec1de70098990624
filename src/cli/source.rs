//! The arguments that every reading command has, and what they open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::cache::{Budget, DiskCache};
use crate::dataset::{Catalog, DatasetOptions, Folder};
use crate::report::{Error, Kind, Result};
use crate::store::{Location, RemoteOptions, Surroundings};
use crate::text::{Dialect, TextOptions};
use crate::units::parse_size;
use crate::view::Engine;
use crate::work::Cancel;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Memory and cache")]
pub struct Resources {
    /// The most memory for caches, read-ahead and work under way
    #[arg(long, value_name = "SIZE", default_value = "512M", value_parser = parse_memory)]
    memory: Budget,
    /// Where measurements and remote bytes are kept [default: ~/.cache/parquetfs]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The most that the cache directory may hold
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = parse_size)]
    cache_size: u64,
}

/// Huge pages keep the gaps between allocations resident: tens of MiB, which a smaller budget cannot spare.
const SMALLEST_WITH_HUGE_PAGES: usize = 256 << 20;

fn parse_memory(text: &str) -> Result<Budget, String> {
    let total = usize::try_from(parse_size(text)?).ok().filter(|total| *total >= Budget::SMALLEST);
    total.map(|total| Budget { total }).ok_or_else(|| format!("expected at least {}M", Budget::SMALLEST >> 20))
}

impl Resources {
    /// Huge pages pay where buffers are reused. Downloads fill memory once, and are faster without.
    pub fn choose_page_size(&self, downloads: bool) {
        if downloads || self.memory.total < SMALLEST_WITH_HUGE_PAGES {
            _ = nix::sys::prctl::set_thp_disable(true);
        }
    }

    /// With no `use_disk`, nothing is read from the cache directory or left in it.
    pub fn surroundings(&self, use_disk: bool, mut excluded: Vec<PathBuf>) -> Result<Surroundings> {
        let open = |directory: &Path| DiskCache::open(&std::path::absolute(directory)?, self.cache_size);
        let disk = match &self.cache_dir {
            _ if !use_disk => None,
            Some(directory) => Some(open(directory)?),
            None => {
                let xdg = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
                let home = xdg.or_else(|| Some(std::env::home_dir()?.join(".cache")));
                let opened = home.map(|home| open(&home.join("parquetfs"))).transpose();
                opened.inspect_err(|error| tracing::warn!("{error}; going on with no disk cache")).unwrap_or_default()
            }
        };
        excluded.extend(disk.iter().filter_map(|disk| disk.root().canonicalize().ok()));
        Ok(Surroundings { report: Arc::default(), budget: self.memory, disk, excluded })
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ReadOptions {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    #[command(flatten)]
    pub text: TextOptions,
    #[command(flatten)]
    pub resources: Resources,
    #[command(flatten)]
    pub remote: RemoteOptions,
}

/// An open source. Dropping it writes what the cache still holds back.
pub struct Source {
    pub engine: Arc<Engine>,
    pub root: Arc<Folder>,
    pub location: Location,
    pub surroundings: Surroundings,
}

impl ReadOptions {
    pub fn open(&self, source: &Path, surroundings: Surroundings) -> Result<Source> {
        let dialect = Dialect::new(self.text.clone())?;
        let location = Location::open(source, &self.remote, &surroundings)?;
        self.resources.choose_page_size(!location.store.is_local());
        let catalog = Catalog::open(&location, &self.dataset, &surroundings)?;
        let (root, cancel) = (Folder::root(&catalog), Cancel::default());
        catalog.check_names(&root, &cancel)?;
        if catalog.is_managed() && !root.find_file(&mut |_| Ok(true), &cancel)? && catalog.is_single_file() {
            let cause =
                "the file lies in a Delta table, whose log does not count it; --layout single reads it all the same";
            return Err(Error::unsupported(cause).in_file(&catalog.description));
        }
        Ok(Source { engine: Engine::new(catalog, dialect, &surroundings), root, location, surroundings })
    }
}

impl Source {
    /// A command that reads once has nothing to wait for.
    pub fn require_files(&self) -> Result<()> {
        let catalog = &self.engine.catalog;
        let holds_table = self.root.find_file(&mut |_| Ok(true), &Cancel::default())? || catalog.is_managed();
        let holds_blanks = || {
            self.root.walk(crate::dataset::Freshness::Any, &Cancel::default()).is_ok_and(|walk| {
                walk.folders.iter().any(|(_, directory)| {
                    directory.data_files().next().is_some() || !directory.awaited.is_empty() || directory.is_managed()
                })
            })
        };
        if holds_table || holds_blanks() {
            Ok(())
        } else {
            Err(Error::new(Kind::NotFound, "there are no Parquet files there").in_file(&catalog.description))
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.location.store.flush();
        self.surroundings.disk.iter().for_each(|disk| disk.flush());
    }
}
