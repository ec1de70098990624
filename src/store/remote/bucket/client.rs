//! One bucket's `object_store` client, which follows an S3 bucket to its region.

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::list::PaginatedListStore;
use object_store::{Certificate, ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider};
use parking_lot::Mutex;

use super::address::{Address, Cloud};
use super::credentials::{self, Credentials};
use super::service::Connector;
use super::settings::Settings;
use crate::cache::Fingerprint;
use crate::report::{Context, Error, Result};
use crate::store::remote::RemoteOptions;
use crate::store::remote::fault::{Fault, Refusal};
use crate::store::remote::transport::Transport;

pub trait Api: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Api for T {}

pub struct Client {
    recipe: Recipe,
    /// With the region that it signs for.
    current: Mutex<(Arc<dyn Api>, String)>,
    region_is_given: bool,
    /// Tells this bucket from one of the same name elsewhere.
    pub identity: Fingerprint,
}

struct Recipe {
    connector: Connector,
    settings: Settings,
    credentials: Credentials,
    client_options: ClientOptions,
}

impl Client {
    pub async fn new(address: Arc<Address>, transport: Transport, options: &RemoteOptions) -> Result<Self> {
        let cloud = address.cloud;
        let mut settings = Settings::gather(&address, options).await?;
        let credentials = credentials::choose(cloud, &settings, options).await?;
        settings.set("skip_signature", matches!(credentials, Credentials::Unsigned).then_some("true"));
        let account = address.root.split_once('@').map(|(_, host)| host).or(settings.get("account_name"));
        let identity = Fingerprint::of((cloud, settings.endpoint(cloud), account, &address.bucket));
        let client_options = client_options(cloud, options)?;
        let recipe = Recipe { connector: Connector { transport, address }, settings, credentials, client_options };
        let region = recipe.settings.region().to_owned();
        let current = Mutex::new((recipe.build(&region).await?, region));
        Ok(Self { recipe, current, region_is_given: options.region.is_some(), identity })
    }

    pub fn api(&self) -> Arc<dyn Api> {
        self.current.lock().0.clone()
    }

    /// Makes the call once more if the reply says that the bucket is in another region.
    pub async fn call<T, Call>(&self, call: impl Fn(Arc<dyn Api>) -> Call) -> Result<T>
    where
        Call: Future<Output = object_store::Result<T>>,
    {
        let (api, asked) = self.current.lock().clone();
        let region = match call(api).await.map_err(|error| Fault::behind(&error)) {
            Err(Fault::Refused(Refusal { region: Some(region), .. })) if region != asked => region,
            outcome => return Ok(outcome?),
        };
        if self.region_is_given {
            let cause = format!("the bucket is in region {region}, not {asked}");
            return Err(Error::invalid(cause).and(format_args!("give --region {region}, or leave the option out")));
        }
        let api = self.recipe.build(&region).await?;
        *self.current.lock() = (api.clone(), region);
        Ok(call(api).await.map_err(|error| Fault::behind(&error))?)
    }
}

impl Recipe {
    /// Gets credentials at once, so that their lack is not taken for a fault of the bucket.
    async fn build(&self, region: &str) -> Result<Arc<dyn Api>> {
        let Address { cloud, root, bucket } = &*self.connector.address;
        let signs = !matches!(self.credentials, Credentials::Unsigned);
        // The three builders have these methods in common, and no trait.
        macro_rules! build {
            ($Builder:ident, $finish:expr) => {{
                let builder = $Builder::new()
                    .with_client_options(self.client_options.clone())
                    .with_http_connector(self.connector.clone())
                    .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
                let builder: $Builder = $finish(self.settings.apply(builder, $Builder::with_config));
                let api = builder.build().map_err(bad_settings)?;
                if signs && let Err(error) = api.credentials().get_credential().await {
                    return Err(no_credentials(*cloud, &error));
                }
                Ok(Arc::new(api))
            }};
        }
        match cloud {
            Cloud::Amazon => build!(AmazonS3Builder, |builder: AmazonS3Builder| {
                let builder = builder.with_bucket_name(bucket).with_region(region);
                match &self.credentials {
                    Credentials::Amazon(provider) => builder.with_credentials(provider.clone()),
                    // Never used to sign. Without keys, the client would set up its own lookup.
                    _ => builder.with_access_key_id("").with_secret_access_key(""),
                }
            }),
            Cloud::Google => build!(GoogleCloudStorageBuilder, |builder: GoogleCloudStorageBuilder| {
                let builder = builder.with_bucket_name(bucket);
                let nobody = Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: String::new() }));
                if signs { builder } else { builder.with_credentials(nobody) }
            }),
            Cloud::Azure => build!(MicrosoftAzureBuilder, |builder: MicrosoftAzureBuilder| builder.with_url(root)),
        }
    }
}

fn client_options(cloud: Cloud, options: &RemoteOptions) -> Result<ClientOptions> {
    let client = options.client_options();
    let Some(bundle) = options.environment.get("AWS_CA_BUNDLE").filter(|_| cloud == Cloud::Amazon) else {
        return Ok(client);
    };
    let read = || Certificate::from_pem_bundle(&std::fs::read(&bundle)?).map_err(Error::invalid);
    let certificates = read().map_err(|error| error.and("check AWS_CA_BUNDLE")).in_file(&bundle)?;
    Ok(certificates.into_iter().fold(client, ClientOptions::with_root_certificate))
}

/// The JSON parser's errors quote what they found, which in a credentials file may be a key.
fn bad_settings(error: object_store::Error) -> Error {
    let text = error.to_string();
    let safe = text.split_once(": invalid type").map_or(text.as_str(), |(safe, _)| safe);
    Error::invalid(format_args!("the store's settings are not usable: {safe}"))
}

fn no_credentials(cloud: Cloud, error: &object_store::Error) -> Error {
    match (cloud, Fault::behind(error)) {
        (Cloud::Amazon, explained) => explained.into(),
        (_, fault) => credentials::missing(cloud, &format!("asking for a token failed: {fault}")),
    }
}
