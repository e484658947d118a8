//! The bucket's client, with the settings of the server's own environment.

use crate::support::{ARTIFACT_KEY, Certificate, Web, World, file};

#[test]
fn the_bucket_is_reached_with_the_servers_certificates_and_the_clouds_usual_client_settings() {
    let certificate = Certificate::self_signed();
    let s3 = Web::start_with(Some(&certificate));
    let world = World::builder().server_files(file("ca.pem", &certificate.chain)).start();
    for (name, value) in [
        ("PLANGATE_ARTIFACT_KEY", ARTIFACT_KEY),
        ("AWS_ENDPOINT", &s3.url),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_USER_AGENT", "from-the-settings"),
    ] {
        world.set_bot_env(name, value);
    }
    let requests_after_doctor = || {
        world.doctor(&["--artifact-url=s3://bucket"]);
        s3.received("")
    };
    assert!(requests_after_doctor().is_empty(), "the certificate is not trusted yet");
    world.set_bot_env("SSL_CERT_FILE", world.path("ca.pem").to_str().unwrap());
    assert_eq!(requests_after_doctor()[0].headers["user-agent"], "from-the-settings");
}
