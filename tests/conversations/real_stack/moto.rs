//! What is really in moto, and what a person changes there by hand. These requests pass neither the bot nor its roles.

use http::Request;
use regex::Regex;
use serde_json::{Value, json};

use super::repository::Environment;
use crate::support::{Answer, required_env, send};

const REGION: &str = "eu-west-1";

/// One environment's AWS account.
pub struct Account(pub Environment);

pub fn url() -> String {
    required_env("PLANGATE_TEST_MOTO_URL")
}

impl Account {
    pub fn create_state_bucket(&self) {
        let settings = format!(
            "<CreateBucketConfiguration><LocationConstraint>{REGION}</LocationConstraint></CreateBucketConfiguration>"
        );
        self.s3("PUT", "", settings);
    }

    /// The keys in the state bucket, where a state's lock is a file too.
    pub fn state_files(&self) -> Vec<String> {
        sorted_texts_of("Key", &self.s3("GET", "?list-type=2", String::new()))
    }

    /// Leaves the lock that an apply on a laptop leaves if it is killed.
    pub fn lock_state(&self, layer: &str, id: &str) {
        let lock = json!({ "ID": id, "Operation": "OperationTypeApply", "Who": "a laptop" });
        self.s3("PUT", &format!("/{layer}/terraform.tfstate.tflock"), lock.to_string());
    }

    pub fn vpcs(&self) -> Vec<String> {
        sorted_texts_of("vpcId", &self.describe("Vpcs"))
    }

    pub fn subnets(&self) -> Vec<String> {
        sorted_texts_of("subnetId", &self.describe("Subnets"))
    }

    pub fn zones_of_subnets(&self) -> Vec<String> {
        sorted_texts_of("availabilityZone", &self.describe("Subnets"))
    }

    pub fn vpcs_of_security_groups(&self) -> Vec<String> {
        sorted_texts_of("vpcId", &self.describe("SecurityGroups"))
    }

    /// The subnets that the app layer has written into its parameter. There are none while there is no parameter.
    pub fn subnets_of_the_app(&self) -> Vec<String> {
        let names = json!({ "Names": [format!("{}/subnets", self.path())] });
        let found = self.call_json("ssm", "AmazonSSM.GetParameters", names);
        let value = found["Parameters"][0]["Value"].as_str();
        let mut subnets: Vec<_> = value.into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect();
        subnets.sort();
        subnets
    }

    /// Returns `None` while the app has no log group.
    pub fn log_retention_days(&self) -> Option<u64> {
        let found =
            self.call_json("logs", "Logs_20140328.DescribeLogGroups", json!({ "logGroupNamePrefix": self.path() }));
        found["logGroups"].get(0).map(|group| group["retentionInDays"].as_u64().unwrap())
    }

    pub fn set_log_retention_days(&self, days: u64) {
        let policy = json!({ "logGroupName": self.path(), "retentionInDays": days });
        self.call_json("logs", "Logs_20140328.PutRetentionPolicy", policy);
    }

    fn path(&self) -> String {
        format!("/shop/{}", self.0.name)
    }

    /// The filter leaves out the default VPC that every account has, with its subnets and its security group.
    fn describe(&self, kind: &str) -> String {
        let filter = format!("Filter.1.Name=tag:Environment&Filter.1.Value.1={}", self.0.name);
        let request = Request::post(url()).header("content-type", "application/x-www-form-urlencoded");
        self.call("ec2", request, format!("Action=Describe{kind}&Version=2016-11-15&{filter}")).body
    }

    fn s3(&self, method: &str, route: &str, body: String) -> String {
        let request = Request::builder().method(method).uri(format!("{}/shop-state-{}{route}", url(), self.0.name));
        self.call("s3", request.header("content-type", "application/octet-stream"), body).body
    }

    fn call_json(&self, service: &str, target: &str, body: Value) -> Value {
        let request = Request::post(url()).header("content-type", "application/x-amz-json-1.1");
        self.call(service, request.header("x-amz-target", target), body.to_string()).json()
    }

    /// moto takes the service and the region from the signature's header, and does not verify the signature.
    fn call(&self, service: &str, request: http::request::Builder, body: String) -> Answer {
        let signature = format!("AWS4-HMAC-SHA256 Credential=dummy/20260101/{REGION}/{service}/aws4_request");
        let request = request.header("authorization", signature).header("x-moto-account-id", self.0.account);
        let answer = send(request, body.into());
        assert!(answer.status < 300, "moto has answered {answer}");
        answer
    }
}

/// The text of each XML element of this name.
pub fn sorted_texts_of(element: &str, xml: &str) -> Vec<String> {
    let pattern = Regex::new(&format!("<{element}>([^<]*)<")).unwrap();
    let mut texts: Vec<_> = pattern.captures_iter(xml).map(|found| found[1].to_owned()).collect();
    texts.sort();
    texts
}
