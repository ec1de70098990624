//! A client's settings, gathered from files, variables and options. The later source wins.

use std::collections::BTreeMap;
use std::str::FromStr;

use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_types::service_config::ServiceConfigKey;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::address::{Address, Cloud};
use crate::report::{Error, Result};
use crate::store::remote::RemoteOptions;
use crate::store::remote::options::holds_secret;

/// Where S3 is asked first. Its answer names the right region.
const FIRST_REGION: &str = "us-east-1";

/// Values by the client's full name for each setting. Some are secret.
#[derive(Clone)]
pub struct Settings {
    full_name: fn(&str) -> Option<String>,
    values: BTreeMap<String, String>,
}

impl Settings {
    pub async fn gather(address: &Address, options: &RemoteOptions) -> Result<Self> {
        if address.cloud != Cloud::Amazon
            && (options.profile.is_some() || options.region.is_some() || options.requester_pays)
        {
            return Err(Error::invalid("--profile, --region and --requester-pays are for s3:// alone"));
        }
        let mut settings = match address.cloud {
            Cloud::Amazon => Self::amazon(address, options).await?,
            Cloud::Google => Self::given::<GoogleConfigKey>("GOOGLE_", options)?,
            Cloud::Azure => Self::azure(address, options)?,
        };
        settings.set(endpoint_name(address.cloud), options.endpoint_url.as_deref());
        settings.set_default("disable_bulk_delete", Some("true"));
        if let Some(endpoint) = settings.endpoint(address.cloud) {
            let scheme = url::Url::parse(endpoint).map(|url| url.scheme().to_owned()).unwrap_or_default();
            if !matches!(scheme.as_str(), "http" | "https") || holds_secret(endpoint) {
                return Err(Error::invalid("the endpoint must be an http:// or https:// URL with no login or query"));
            }
            settings.set("allow_http", (scheme == "http").then_some("true"));
        }
        Ok(settings)
    }

    /// The variables that start with `prefix`, and the `--store-option` pairs.
    fn given<Key: FromStr + AsRef<str>>(prefix: &str, options: &RemoteOptions) -> Result<Self> {
        let full_name = |name: &str| Some(name.parse::<Key>().ok()?.as_ref().to_owned());
        let mut settings = Self { full_name, values: BTreeMap::new() };
        for (name, value) in options.environment.variables().iter().filter(|(name, _)| name.starts_with(prefix)) {
            settings.set(&name.to_ascii_lowercase(), Some(value));
        }
        for (key, value) in options.parsed_store_options::<Key>()? {
            settings.set(key.as_ref(), Some(&value));
        }
        Ok(settings)
    }

    async fn amazon(address: &Address, options: &RemoteOptions) -> Result<Self> {
        let given = options.parsed_store_options::<AmazonS3ConfigKey>()?;
        if let Some((key, _)) = given.iter().find(|(key, _)| is_about_credentials(key)) {
            let cause = format!("--store-option {} would have no effect", key.as_ref());
            return Err(Error::invalid(cause).and("credentials are set up in the AWS variables and files"));
        }
        let mut settings = Self::given::<AmazonS3ConfigKey>("AWS_", options)?;
        settings.set("region", options.region.as_deref());
        settings.set("request_payer", options.requester_pays.then_some("true"));
        settings.set_default("s3_express", address.bucket.ends_with("--x-s3").then_some("true"));
        for (name, weaker) in [("region", "default_region"), (endpoint_name(Cloud::Amazon), "endpoint")] {
            settings.set_default(name, settings.get(weaker).map(str::to_owned).as_deref());
        }
        if options.environment.is_inherited() {
            let profile = load_profile(options.profile.as_deref()).await;
            settings.set_default("region", profile.region().map(AsRef::as_ref));
            let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url");
            let for_s3 = profile.service_config().zip(key.build().ok()).and_then(|(all, key)| all.load_config(key));
            settings.set_default(endpoint_name(Cloud::Amazon), for_s3.as_deref().or(profile.endpoint_url()));
        }
        if settings.is_true("s3_express") && settings.get("region").is_none() {
            return Err(Error::invalid("the region of a directory bucket cannot be discovered; give --region"));
        }
        Ok(settings)
    }

    /// Also reads the variables of the Azure command line, which the client does not know.
    fn azure(address: &Address, options: &RemoteOptions) -> Result<Self> {
        let mut settings = Self::given::<AzureConfigKey>("AZURE_", options)?;
        let variable = |name: &str| options.environment.get(name);
        settings.set_default("account_name", variable("AZURE_STORAGE_ACCOUNT").as_deref());
        settings.set_default("account_key", variable("AZURE_STORAGE_KEY").as_deref());
        let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
        let field = |name: &str| connection.split(';').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        settings.set_default("account_name", field("AccountName"));
        settings.set_default("account_key", field("AccountKey"));
        settings.set_default("sas_key", field("SharedAccessSignature"));
        settings.set_default("endpoint", field("BlobEndpoint"));
        let in_own_cloud = field("AccountName").zip(field("EndpointSuffix")).filter(|_| !address.root.contains('@'));
        let endpoint = in_own_cloud.map(|(account, suffix)| format!("https://{account}.blob.{suffix}"));
        settings.set_default("endpoint", endpoint.as_deref());
        if settings.get("account_name").is_none() && !address.root.contains('@') && !settings.is_true("use_emulator") {
            let fix = "set AZURE_STORAGE_ACCOUNT_NAME, or write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net";
            return Err(Error::invalid("no storage account is named").and(fix));
        }
        Ok(settings)
    }

    /// `name` may be any of the client's names for the setting.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(&(self.full_name)(name)?).map(String::as_str)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["true", "1", "on", "yes", "y"].contains(&&*value.to_ascii_lowercase()))
    }

    /// Does nothing if there is no value, or if this client has no such setting.
    pub fn set(&mut self, name: &str, value: Option<&str>) {
        self.values.extend((self.full_name)(name).zip(value.map(str::to_owned)));
    }

    fn set_default(&mut self, name: &str, value: Option<&str>) {
        self.set(name, value.filter(|_| self.get(name).is_none()));
    }

    pub fn region(&self) -> &str {
        self.get("region").unwrap_or(FIRST_REGION)
    }

    pub fn endpoint(&self, cloud: Cloud) -> Option<&str> {
        self.get(endpoint_name(cloud)).map(|endpoint| endpoint.trim_end_matches('/'))
    }

    pub fn apply<Builder, Key: FromStr>(&self, builder: Builder, set: fn(Builder, Key, String) -> Builder) -> Builder {
        let pairs = self.values.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.clone())));
        pairs.fold(builder, |builder, (key, value)| set(builder, key, value))
    }
}

/// Settings of the client's own search for credentials, which the SDK's replaces.
fn is_about_credentials(key: &AmazonS3ConfigKey) -> bool {
    ["role_", "container_", "web_identity", "metadata_", "imds", "_sts"].iter().any(|part| key.as_ref().contains(part))
}

fn endpoint_name(cloud: Cloud) -> &'static str {
    match cloud {
        Cloud::Amazon => "aws_endpoint_url_s3",
        Cloud::Google => "base_url",
        Cloud::Azure => "endpoint",
    }
}

/// Reads the AWS configuration files, and asks no server.
async fn load_profile(name: Option<&str>) -> SdkConfig {
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).no_credentials();
    // The SDK's own chain of regions ends at the metadata service.
    let mut region = ProfileFileRegionProvider::builder();
    if let Some(name) = name {
        (loader, region) = (loader.profile_name(name), region.profile_name(name));
    }
    loader.region(RegionProviderChain::first_try(region.build())).load().await
}
