//! Where credentials come from. `choose` alone decides whether a metadata service may be asked.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::{CredentialProvider, StaticCredentialProvider};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::address::Cloud;
use super::settings::Settings;
use crate::report::{Error, Kind, Result};
use crate::store::remote::RemoteOptions;
use crate::store::remote::fault::{Fault, causes};

const RENEW_AHEAD: Duration = Duration::from_secs(5 * 60);
/// Keys that name no expiry are looked up again this often, since their file may be rewritten.
const LOOK_AGAIN: Duration = Duration::from_secs(15 * 60);
/// Requests that queued behind a failed lookup get its error, rather than each waiting for its own.
const FAILURE_SHARED: Duration = Duration::from_secs(1);
const LONGEST_LOOKUP: Duration = Duration::from_secs(30);

pub enum Credentials {
    Unsigned,
    Amazon(AwsCredentialProvider),
    /// The GCS or Azure client finds them in its settings, or else asks the metadata service.
    FoundByClient,
}

pub async fn choose(cloud: Cloud, settings: &Settings, options: &RemoteOptions) -> Result<Credentials> {
    if options.no_sign_request || settings.is_true("skip_signature") {
        return Ok(Credentials::Unsigned);
    }
    let environment = &options.environment;
    let metadata_allowed = environment.is_inherited()
        && !environment.get("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let has = |name: &str| settings.get(name).is_some();
    let configured = match cloud {
        Cloud::Amazon => return amazon(settings, options).await.map(Credentials::Amazon),
        Cloud::Google => {
            let gcloud = |home: String| Path::new(&home).join(".config/gcloud/application_default_credentials.json");
            ["service_account", "service_account_key", "application_credentials", "bearer_token"].into_iter().any(has)
                || environment.get("HOME").is_some_and(|home| gcloud(home).exists())
        }
        Cloud::Azure => match settings.get("credential_type").unwrap_or("auto") {
            "auto" => {
                ["account_key", "sas_key", "token"].into_iter().any(has)
                    || ["use_emulator", "use_azure_cli"].into_iter().any(|name| settings.is_true(name))
                    || has("client_id") && has("tenant_id") && (has("client_secret") || has("federated_token_file"))
                    || ["token_service_url", "workload_host", "session_token", "cluster_identifier"]
                        .into_iter()
                        .all(|name| has(&format!("fabric_{name}")))
            }
            kind => kind != "managed_identity",
        },
    };
    if configured || metadata_allowed { Ok(Credentials::FoundByClient) } else { Err(missing(cloud, "none were found")) }
}

/// The SDK's chain honours `AWS_EC2_METADATA_DISABLED` by itself.
async fn amazon(settings: &Settings, options: &RemoteOptions) -> Result<AwsCredentialProvider> {
    let owned = |name: &str| settings.get(name).map(str::to_owned);
    let region = Region::new(settings.region().to_owned());
    // As in the AWS command line, a profile given by option wins over keys in the environment.
    let source = match (&options.profile, owned("access_key_id").zip(owned("secret_access_key"))) {
        (None, Some((key_id, secret_key))) => {
            let keys = AwsCredential { key_id, secret_key, token: owned("session_token") };
            return Ok(Arc::new(StaticCredentialProvider::new(keys)));
        }
        _ if !options.environment.is_inherited() => return Err(missing(Cloud::Amazon, "none were found")),
        (Some(profile), _) => {
            let config = ProviderConfig::without_region().with_region(Some(region));
            let provider = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(profile);
            SharedCredentialsProvider::new(provider.build())
        }
        (None, None) => SharedCredentialsProvider::new(DefaultCredentialsChain::builder().region(region).build().await),
    };
    let profile = options.profile.clone().or_else(|| options.environment.get("AWS_PROFILE"));
    Ok(Arc::new(Renewing { source, profile, held: tokio::sync::Mutex::default() }))
}

pub fn missing(cloud: Cloud, why: &str) -> Error {
    let fix = match cloud {
        Cloud::Amazon => "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give --profile",
        Cloud::Google => "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
        Cloud::Azure => "set AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN, or AZURE_USE_AZURE_CLI=true",
    };
    Error::new(Kind::Denied, format_args!("no credentials: {why}; {fix}; for a public bucket, give --no-sign-request"))
}

/// Keeps the SDK's credentials, and renews them before they expire.
struct Renewing {
    source: SharedCredentialsProvider,
    profile: Option<String>,
    held: tokio::sync::Mutex<Option<Held>>,
}

#[derive(Clone)]
struct Held {
    keys: Result<Arc<AwsCredential>>,
    expiry: Option<SystemTime>,
    renew_at: SystemTime,
}

#[async_trait]
impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        let current = match held.clone() {
            Some(current) if SystemTime::now() < current.renew_at => current,
            old => held.insert(self.renew(old).await).clone(),
        };
        let carry = |error| object_store::Error::Generic { store: "S3", source: Box::new(Fault::Lasting(error)) };
        current.keys.map_err(carry)
    }
}

impl Renewing {
    async fn renew(&self, old: Option<Held>) -> Held {
        let found = self.look_up().await;
        let now = SystemTime::now();
        let still_valid = |old: &Held| old.keys.is_ok() && old.expiry.is_none_or(|expiry| now < expiry);
        let (keys, expiry) = match (found, old.filter(still_valid)) {
            (Ok((keys, expiry)), _) => (Ok(keys), expiry),
            (Err(_), Some(old)) => (old.keys, old.expiry),
            (Err(error), None) => return Held { keys: Err(error), expiry: None, renew_at: now + FAILURE_SHARED },
        };
        let life = expiry.map(|expiry| expiry.duration_since(now).unwrap_or_default());
        Held { keys, expiry, renew_at: now + life.map_or(LOOK_AGAIN, |life| life - RENEW_AHEAD.min(life / 2)) }
    }

    async fn look_up(&self) -> Result<(Arc<AwsCredential>, Option<SystemTime>)> {
        // The SDK logs key ids, and whatever a `credential_process` prints.
        let lookup = async { self.source.provide_credentials().await }.with_subscriber(NoSubscriber::new());
        let found = tokio::time::timeout(LONGEST_LOOKUP, lookup).await;
        let found = found.unwrap_or_else(|_| Err(CredentialsError::provider_timed_out(LONGEST_LOOKUP)));
        let found = found.map_err(|error| match error {
            CredentialsError::CredentialsNotLoaded(_) => {
                let place = self.profile.as_ref().map(|name| format!(" for profile `{name}`")).unwrap_or_default();
                missing(Cloud::Amazon, &format!("none were found{place}"))
            }
            _ => {
                let why = causes(&error).map(ToString::to_string).collect::<Vec<_>>().join(": ");
                missing(Cloud::Amazon, why.split(". Stderr").next().unwrap_or_default())
            }
        })?;
        let keys = AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        };
        Ok((Arc::new(keys), found.expiry()))
    }
}

impl std::fmt::Debug for Renewing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Renewing")
    }
}
