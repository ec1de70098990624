//! Drives the filesystem's operations directly, with no kernel and no mount.

use std::path::Path;
use std::sync::Arc;

use clap::Parser;
use parquetfs::cache::{Budget, DiskCache};
use parquetfs::dataset::{Catalog, DatasetOptions, Folder};
use parquetfs::fs::{Access, Caller, Fs, FsOptions, ReadRoute};
use parquetfs::report::Result;
use parquetfs::store::{Location, Surroundings};
use parquetfs::text::{Dialect, TextOptions};
use parquetfs::view::Engine;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    dataset: DatasetOptions,
    #[command(flatten)]
    text: TextOptions,
    #[command(flatten)]
    fs: FsOptions,
}

pub struct Kernelless {
    pub fs: Arc<Fs>,
    pub caller: Caller,
    pub surroundings: Surroundings,
}

impl Kernelless {
    pub fn new(source: &Path, cache: Option<&Path>, options: &[&str]) -> Result<Self> {
        let options = Options::parse_from([&["test"], options].concat());
        let disk = cache.map(|cache| DiskCache::open(cache, 1 << 30)).transpose()?;
        let surroundings =
            Surroundings { report: Arc::default(), budget: Budget { total: 64 << 20 }, disk, excluded: Vec::new() };
        let catalog = Catalog::open(
            &Location::open(source, &Default::default(), &surroundings)?,
            &options.dataset,
            &surroundings,
        )?;
        let fs = Fs::new(
            Engine::new(catalog.clone(), Dialect::new(options.text)?, &surroundings),
            Folder::root(&catalog),
            options.fs,
            None,
        );
        Ok(Self {
            fs,
            caller: Caller { thread: std::process::id(), uid: 0, gid: 0, cancel: Default::default() },
            surroundings,
        })
    }

    /// Reads as a program that does not wait for sizes.
    pub fn streaming_option() -> String {
        format!("--streaming-program={}", std::env::current_exe().unwrap().file_name().unwrap().display())
    }

    /// The inodes along the path, each looked up once.
    pub fn walk(&self, path: &str) -> Result<Vec<u64>> {
        let mut inodes = vec![parquetfs::tree::ROOT];
        for name in Path::new(path) {
            let found = self.fs.lookup(&self.caller, inodes[inodes.len() - 1], name);
            inodes.push(found.inspect_err(|_| self.forget(&inodes))?.inode);
        }
        Ok(inodes)
    }

    pub fn forget(&self, inodes: &[u64]) {
        inodes.iter().rev().for_each(|inode| self.fs.forget(*inode, 1));
    }

    pub fn open(&self, path: &str) -> Result<OpenFile<'_>> {
        let inodes = self.walk(path)?;
        let (handle, _) =
            self.fs.open(&self.caller, inodes[inodes.len() - 1], Access::Read).inspect_err(|_| self.forget(&inodes))?;
        Ok(OpenFile { on: self, inodes, handle })
    }
}

impl Drop for Kernelless {
    fn drop(&mut self) {
        self.fs.stop();
        self.surroundings.disk.iter().for_each(|disk| disk.flush());
    }
}

pub struct OpenFile<'a> {
    on: &'a Kernelless,
    inodes: Vec<u64>,
    handle: u64,
}

impl OpenFile<'_> {
    pub fn read(&self, offset: usize, len: usize) -> Result<Vec<u8>> {
        Ok(self
            .on
            .fs
            .read(Some(&self.on.caller), self.handle, offset as u64, len, ReadRoute::Direct)?
            .unwrap()
            .concat())
    }

    /// As a seek to the end finds it.
    pub fn size(&self) -> Result<usize> {
        Ok(self.on.fs.getattr(&self.on.caller, self.inodes[self.inodes.len() - 1], Some(self.handle))?.size as usize)
    }
}

impl Drop for OpenFile<'_> {
    fn drop(&mut self) {
        self.on.fs.release(self.handle);
        self.on.forget(&self.inodes);
    }
}
