//! An S3 server with one bucket, `lake`. `s3s` speaks the protocol and checks signatures.
//!
//! Objects are kept in a map. A directory, as in `s3s-fs`, cannot hold folder markers, keys such
//! as `a//b`, or a name that is both a key and a prefix.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::signer::Signer;
use parking_lot::Mutex;
use parquetfs::store::RemoteOptions;
use s3s::auth::SimpleAuth;
use s3s::dto::*;
use s3s::service::S3ServiceBuilder;
use s3s::{Body, S3, S3Request, S3Response, S3Result, s3_error};

use super::isolated;
use super::server::{Server, whole};
use crate::harness::Sandbox;

pub const KEY_ID: &str = "AKIATESTKEYID";
pub const SECRET: &str = "test-secret-0123456789";

pub struct S3Server {
    server: Server,
    lake: Lake,
}

impl S3Server {
    pub fn start() -> Self {
        let lake = Lake::default();
        let mut builder = S3ServiceBuilder::new(lake.clone());
        builder.set_auth(SimpleAuth::from_single(KEY_ID, SECRET));
        let service = builder.build();
        let server = Server::start(Box::new(move |request| {
            let service = service.clone();
            Box::pin(async move { service.call(request).await.unwrap() })
        }));
        Self { server, lake }
    }

    pub fn put(&self, key: &str, bytes: impl Into<Bytes>) {
        self.lake.0.lock().store(key.to_owned(), bytes.into(), None, None).unwrap();
    }

    pub fn get(&self, key: &str) -> Option<Bytes> {
        Some(self.lake.0.lock().objects.get(key)?.bytes.clone())
    }

    pub fn delete(&self, key: &str) {
        self.lake.0.lock().objects.remove(key);
    }

    pub fn unfinished_uploads(&self) -> usize {
        self.lake.0.lock().uploads.len()
    }

    /// A URL that permits GET, and so not HEAD.
    pub fn presign(&self, key: &str) -> String {
        let client = AmazonS3Builder::new().with_endpoint(&self.url).with_bucket_name("lake");
        let client = client.with_access_key_id(KEY_ID).with_secret_access_key(SECRET).build().unwrap();
        let key = object_store::path::Path::parse(key).unwrap();
        let url = client.signed_url(http::Method::GET, &key, Duration::from_secs(3600));
        futures::executor::block_on(url).unwrap().into()
    }

    fn variables(&self) -> [(&str, &str); 3] {
        [("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_ENDPOINT_URL", &self.url)]
    }

    /// For a store opened in this process.
    pub fn options(&self) -> RemoteOptions {
        isolated(&self.variables())
    }

    /// One in which `s3://lake` is this server's bucket.
    pub fn sandbox(&self) -> Sandbox {
        let mut sandbox = Sandbox::new();
        self.variables().into_iter().for_each(|(name, value)| sandbox.set_env(name, value));
        sandbox
    }
}

impl Deref for S3Server {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

#[derive(Clone, Default)]
struct Lake(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    objects: BTreeMap<String, Stored>,
    uploads: HashMap<String, (Option<Metadata>, BTreeMap<i32, Bytes>)>,
}

#[derive(Clone)]
struct Stored {
    bytes: Bytes,
    etag: ETag,
    modified: Timestamp,
    metadata: Option<Metadata>,
}

impl Contents {
    fn store(
        &mut self,
        key: String,
        bytes: Bytes,
        metadata: Option<Metadata>,
        unless: Option<ETagCondition>,
    ) -> S3Result<ETag> {
        if unless.is_some() && self.objects.contains_key(&key) {
            return Err(s3_error!(PreconditionFailed));
        }
        let etag = ETag::Strong(unique());
        self.objects.insert(key, Stored { bytes, etag: etag.clone(), modified: SystemTime::now().into(), metadata });
        Ok(etag)
    }
}

impl Lake {
    fn bucket(&self, name: &str) -> S3Result<parking_lot::MutexGuard<'_, Contents>> {
        if name == "lake" { Ok(self.0.lock()) } else { Err(s3_error!(NoSuchBucket)) }
    }

    fn find(&self, bucket: &str, key: &str) -> S3Result<Stored> {
        self.bucket(bucket)?.objects.get(key).cloned().ok_or_else(|| s3_error!(NoSuchKey))
    }
}

type Reply<T> = S3Result<S3Response<T>>;

#[async_trait]
impl S3 for Lake {
    async fn head_object(&self, request: S3Request<HeadObjectInput>) -> Reply<HeadObjectOutput> {
        let Stored { bytes, etag, modified, metadata } = self.find(&request.input.bucket, &request.input.key)?;
        let (content_length, e_tag, last_modified) = (Some(bytes.len() as i64), Some(etag), Some(modified));
        Ok(S3Response::new(HeadObjectOutput { content_length, e_tag, last_modified, metadata, ..Default::default() }))
    }

    async fn get_object(&self, request: S3Request<GetObjectInput>) -> Reply<GetObjectOutput> {
        let input = request.input;
        let Stored { bytes, etag, modified, .. } = self.find(&input.bucket, &input.key)?;
        if input.if_match.is_some_and(|wanted| wanted.as_etag() != Some(&etag)) {
            return Err(s3_error!(PreconditionFailed));
        }
        let size = bytes.len() as u64;
        let range = input.range.map(|range| range.check(size)).transpose()?;
        let sent = range.as_ref().map_or(bytes.clone(), |range| bytes.slice(range.start as usize..range.end as usize));
        Ok(S3Response::new(GetObjectOutput {
            content_length: Some(sent.len() as i64),
            content_range: range.map(|range| format!("bytes {}-{}/{size}", range.start, range.end - 1)),
            body: Some(Body::from(sent).into()),
            e_tag: Some(etag),
            last_modified: Some(modified),
            ..Default::default()
        }))
    }

    async fn list_objects_v2(&self, request: S3Request<ListObjectsV2Input>) -> Reply<ListObjectsV2Output> {
        let input = request.input;
        let prefix = input.prefix.unwrap_or_default();
        let start = input.continuation_token.map(|token| String::from_utf8(hex::decode(token).unwrap()).unwrap());
        let start = start.or(input.start_after.map(|after| after + "\0")).unwrap_or_default().max(prefix.clone());
        let (mut files, mut prefixes, mut next) = (Vec::new(), Vec::<CommonPrefix>::new(), None);
        let bucket = self.bucket(&input.bucket)?;
        for (key, stored) in bucket.objects.range(start..).take_while(|(key, _)| key.starts_with(&prefix)) {
            let slash = input.delimiter.as_ref().and_then(|delimiter| key[prefix.len()..].find(delimiter));
            let group = slash.map(|slash| CommonPrefix { prefix: Some(key[..=prefix.len() + slash].to_owned()) });
            match group {
                Some(group) if prefixes.last() == Some(&group) => {}
                _ if files.len() + prefixes.len() == input.max_keys.unwrap_or(1000) as usize => {
                    next = Some(hex::encode(key));
                    break;
                }
                Some(group) => prefixes.push(group),
                None => files.push(Object {
                    key: Some(key.clone()),
                    size: Some(stored.bytes.len() as i64),
                    e_tag: Some(stored.etag.clone()),
                    last_modified: Some(stored.modified.clone()),
                    ..Default::default()
                }),
            }
        }
        Ok(S3Response::new(ListObjectsV2Output {
            prefix: Some(prefix),
            contents: Some(files),
            common_prefixes: Some(prefixes),
            is_truncated: Some(next.is_some()),
            next_continuation_token: next,
            ..Default::default()
        }))
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> Reply<PutObjectOutput> {
        let input = request.input;
        let bytes = receive(input.body).await?;
        let etag = self.bucket(&input.bucket)?.store(input.key, bytes, input.metadata, input.if_none_match)?;
        Ok(S3Response::new(PutObjectOutput { e_tag: Some(etag), ..Default::default() }))
    }

    async fn delete_object(&self, request: S3Request<DeleteObjectInput>) -> Reply<DeleteObjectOutput> {
        self.bucket(&request.input.bucket)?.objects.remove(&request.input.key);
        Ok(S3Response::new(Default::default()))
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<CreateMultipartUploadInput>,
    ) -> Reply<CreateMultipartUploadOutput> {
        let id = unique();
        self.bucket(&request.input.bucket)?.uploads.insert(id.clone(), (request.input.metadata, BTreeMap::new()));
        Ok(S3Response::new(CreateMultipartUploadOutput { upload_id: Some(id), ..Default::default() }))
    }

    async fn upload_part(&self, request: S3Request<UploadPartInput>) -> Reply<UploadPartOutput> {
        let input = request.input;
        let bytes = receive(input.body).await?;
        let mut bucket = self.bucket(&input.bucket)?;
        let (_, parts) = bucket.uploads.get_mut(&input.upload_id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        parts.insert(input.part_number, bytes);
        Ok(S3Response::new(UploadPartOutput { e_tag: Some(ETag::Strong(unique())), ..Default::default() }))
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<CompleteMultipartUploadInput>,
    ) -> Reply<CompleteMultipartUploadOutput> {
        let input = request.input;
        let mut bucket = self.bucket(&input.bucket)?;
        let (metadata, parts) = bucket.uploads.get(&input.upload_id).cloned().ok_or_else(|| s3_error!(NoSuchUpload))?;
        let bytes = Vec::from_iter(parts.into_values()).concat();
        let etag = bucket.store(input.key, bytes.into(), metadata, input.if_none_match)?;
        bucket.uploads.remove(&input.upload_id);
        Ok(S3Response::new(CompleteMultipartUploadOutput { e_tag: Some(etag), ..Default::default() }))
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> Reply<AbortMultipartUploadOutput> {
        let upload = self.bucket(&request.input.bucket)?.uploads.remove(&request.input.upload_id);
        upload.map(|_| S3Response::new(Default::default())).ok_or_else(|| s3_error!(NoSuchUpload))
    }
}

async fn receive(body: Option<StreamingBlob>) -> S3Result<Bytes> {
    whole(&mut body.map_or_else(Body::empty, Body::from)).await.map_err(|_| s3_error!(IncompleteBody))
}

fn unique() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
