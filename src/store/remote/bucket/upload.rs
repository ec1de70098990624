//! Makes a local file appear in a bucket, whole or not at all.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;
use futures::stream::{FuturesUnordered, StreamExt};
use object_store::path::Path as Key;
use object_store::{Attribute, Attributes, MultipartUpload, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions};

use super::Bucket;
use super::address::{Cloud, key_of};
use super::service::ONLY_IF_ABSENT;
use crate::report::{Context, Error, Kind, Result};
use crate::store::IfExists;
use crate::store::remote::fault::Fault;

const MOST_PARTS: u64 = 10_000;
/// The object's metadata names the upload that made it.
const UPLOAD_ID: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("parquetfsupload"));

#[derive(Clone, Copy)]
pub struct Parts {
    pub size: u64,
    pub at_once: usize,
}

/// Blocks on the local file, so it must run on its caller's thread.
pub async fn publish(bucket: &Bucket, staged: &Path, path: &Path, if_exists: IfExists) -> Result<()> {
    let file = File::open(staged).in_file(staged.display())?;
    let id = uuid::Uuid::new_v4().simple().to_string();
    let upload = Upload { bucket, len: file.metadata()?.len(), file, id };
    let key = key_of(path)?;
    let sent = match if_exists {
        _ if upload.len <= bucket.parts.size => upload.send_whole(&key, if_exists).await,
        // GCS and Azure take no condition on the last step of such an upload.
        IfExists::Fail if bucket.address.cloud != Cloud::Amazon => upload.send_by_way_of_hidden_key(path).await,
        _ => upload.send_in_parts(&key, if_exists).await,
    };
    let Err(error) = sent else { return Ok(()) };
    // A request whose reply was lost is repeated, and then fails on its own success.
    if error.kind() != Kind::Denied && upload.has_arrived(&key).await {
        return Ok(());
    }
    match error.kind() {
        Kind::Stale | Kind::Exists => Err(Error::new(Kind::Exists, "the file exists")),
        _ => Err(error),
    }
}

struct Upload<'a> {
    bucket: &'a Bucket,
    file: File,
    len: u64,
    id: String,
}

impl Upload<'_> {
    fn attributes(&self) -> Attributes {
        Attributes::from_iter([(UPLOAD_ID, self.id.clone())])
    }

    fn read(&self, start: u64, at_most: u64) -> Result<Bytes> {
        let mut bytes = vec![0; at_most.min(self.len - start) as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }

    async fn has_arrived(&self, key: &Key) -> bool {
        let found = self.bucket.head(key).await.ok().flatten();
        found.is_some_and(|found| {
            found.meta.size == self.len && found.attributes.get(&UPLOAD_ID).is_some_and(|id| id.as_ref() == self.id)
        })
    }

    async fn send_whole(&self, key: &Key, if_exists: IfExists) -> Result<()> {
        let mode = if if_exists == IfExists::Fail { PutMode::Create } else { PutMode::Overwrite };
        let options = &PutOptions { mode, attributes: self.attributes(), ..PutOptions::default() };
        let bytes = &self.read(0, self.len)?;
        let put = self
            .bucket
            .client
            .call(|api| async move { api.put_opts(key, bytes.clone().into(), options.clone()).await });
        put.await.map(drop)
    }

    async fn send_by_way_of_hidden_key(&self, path: &Path) -> Result<()> {
        let (key, hidden) = (&key_of(path)?, &key_of(&path.with_file_name(format!(".{}.upload", self.id)))?);
        self.send_in_parts(hidden, IfExists::Replace).await?;
        let copied = self.bucket.client.call(|api| async move { api.copy_if_not_exists(hidden, key).await }).await;
        self.note_leftover(hidden, self.bucket.remove(hidden).await);
        copied
    }

    async fn send_in_parts(&self, key: &Key, if_exists: IfExists) -> Result<()> {
        let options = &PutMultipartOptions { attributes: self.attributes(), ..PutMultipartOptions::default() };
        let begin = self.bucket.client.call(|api| async move { api.put_multipart_opts(key, options.clone()).await });
        let mut upload = begin.await?;
        let sent = self.send_parts(&mut *upload, if_exists).await;
        if sent.is_err() {
            self.note_leftover(key, upload.abort().await.map_err(failure));
        }
        sent
    }

    async fn send_parts(&self, upload: &mut dyn MultipartUpload, if_exists: IfExists) -> Result<()> {
        let part_size = self.bucket.parts.size.max(self.len.div_ceil(MOST_PARTS));
        let mut starts = (0..self.len).step_by(part_size as usize);
        let mut under_way = FuturesUnordered::new();
        loop {
            for start in starts.by_ref().take(self.bucket.parts.at_once - under_way.len()) {
                under_way.push(upload.put_part(self.read(start, part_size)?.into()));
            }
            let Some(sent) = under_way.next().await else { break };
            sent.map_err(failure)?;
        }
        let completed = match if_exists {
            IfExists::Fail => ONLY_IF_ABSENT.scope((), upload.complete()).await,
            IfExists::Replace => upload.complete().await,
        };
        completed.map(drop).map_err(failure)
    }

    fn note_leftover(&self, key: &Key, removal: Result<()>) {
        if let Some(error) = removal.err().filter(|error| error.kind() != Kind::NotFound) {
            let file = self.bucket.address.describe(Path::new(key.as_ref()));
            self.bucket.report.failures.note(&error.and("the parts of an upload were left behind").in_file(file));
        }
    }
}

fn failure(error: object_store::Error) -> Error {
    Fault::behind(&error).into()
}
