//! AWS credentials from files and programs. Each test runs the binary, whose sandbox forbids metadata services.

use std::fs;
use std::sync::Arc;

use super::s3::{KEY_ID, S3Server, SECRET};
use super::server::{Server, reply};
use crate::harness::Sandbox;

const TEXT: &str = "n\n1\n";
const CAT: [&str; 2] = ["cat", "s3://lake/one.parquet"];

/// The sandbox knows nothing of the server.
fn start() -> (S3Server, Sandbox) {
    let (server, sandbox) = (S3Server::start(), Sandbox::new());
    sandbox.python("import pyarrow as pa, pyarrow.parquet as pq; pq.write_table(pa.table({'n': [1]}), 'one')");
    server.put("one.parquet", fs::read(sandbox.path("one")).unwrap());
    (server, sandbox)
}

#[test]
fn a_profile_gives_keys_region_and_endpoint_and_wins_over_variables() {
    let (server, mut sandbox) = start();
    sandbox.write("config", format!("[profile work]\nregion = eu-west-3\nendpoint_url = {}\n", server.url));
    sandbox
        .write(".aws/credentials", format!("[work]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"));
    sandbox.set_env("AWS_CONFIG_FILE", "config");
    sandbox.set_env("AWS_PROFILE", "work");
    assert_eq!(sandbox.run(&CAT), TEXT);
    assert!(server.take().iter().all(|seen| seen.header("authorization").contains("/eu-west-3/")));

    sandbox.set_env("AWS_ACCESS_KEY_ID", KEY_ID);
    sandbox.set_env("AWS_SECRET_ACCESS_KEY", "wrong");
    assert!(sandbox.fail(&CAT).contains("refused"));
    assert_eq!(sandbox.run(&[CAT[0], CAT[1], "--profile", "work"]), TEXT);
    assert!(sandbox.fail(&[CAT[0], CAT[1], "--profile", "absent", "--endpoint-url", &server.url]).contains("`absent`"));
}

#[test]
fn a_credential_process_is_run_again_only_when_its_keys_expire() {
    let (server, sandbox) = start();
    let services = format!("[services local]\ns3 =\n  endpoint_url = {}\n", server.url);
    sandbox.write(".aws/config", format!("[default]\ncredential_process = sh keys.sh\nservices = local\n{services}"));
    let runs_with = |expiry: &str| {
        let keys = format!(r#""AccessKeyId": "{KEY_ID}", "SecretAccessKey": "{SECRET}", "Expiration": "{expiry}""#);
        sandbox.write("keys.sh", format!(r#"echo >> runs; echo '{{"Version": 1, {keys}}}'"#));
        sandbox.write("runs", "");
        assert_eq!(sandbox.run(&CAT), TEXT);
        fs::read(sandbox.path("runs")).unwrap().len()
    };
    assert_eq!(runs_with("2999-01-01T00:00:00Z"), 1);
    assert!(runs_with("2001-01-01T00:00:00Z") > 1);

    sandbox.write("keys.sh", format!("echo {SECRET} >&2; exit 3"));
    let message = sandbox.fail(&CAT);
    assert!(message.contains("process exited") && !message.contains(SECRET), "{message}");
}

#[test]
fn a_web_identity_is_exchanged_for_keys() {
    let (server, mut sandbox) = start();
    let granted: Arc<str> = Arc::from(format!(
        "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
         <AccessKeyId>{KEY_ID}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>
         <SessionToken>granted</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
         </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
    ));
    let answer = move |_| Box::pin(std::future::ready(reply(200).body(granted.to_string().into()).unwrap())) as _;
    let sts = Server::start(Box::new(answer));
    sandbox.write("token", "identity");
    sandbox.set_env("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
    sandbox.set_env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/reader");
    sandbox.set_env("AWS_ENDPOINT_URL_STS", &sts.url);
    sandbox.set_env("AWS_ENDPOINT_URL_S3", &server.url);
    assert_eq!(sandbox.run(&CAT), TEXT);
    assert_eq!((sts.take().len(), server.take()[0].header("x-amz-security-token")), (1, "granted"));
}

#[test]
fn with_no_credentials_the_message_says_how_to_get_some() {
    let (server, mut sandbox) = start();
    sandbox.set_env("AZURE_STORAGE_ACCOUNT_NAME", "account");
    for url in ["s3://lake", "gs://lake", "az://lake"] {
        let message = sandbox.fail(&["cat", url, "--endpoint-url", &server.url]);
        assert!(
            message.contains("no credentials: none were found") && message.contains("--no-sign-request"),
            "{message}"
        );
    }
    assert!(server.take().is_empty());
}
