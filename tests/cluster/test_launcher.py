"""Ray's own AWS bootstrap and node provider on cluster.yaml, with moto as AWS."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
import yaml
from botocore.exceptions import ClientError
from helpers import free_port, wait_until
from ray.autoscaler import sdk, tags
from ray.autoscaler._private.aws import node_provider, utils
from ray.autoscaler._private.aws.config import bootstrap_aws
from ray.autoscaler._private.util import hash_launch_conf, prepare_config

pytestmark = pytest.mark.ray

REPOSITORY = Path(__file__).parents[2]
ACCOUNT = "123456789012"


def shipped_config():
    return yaml.safe_load((REPOSITORY / "cluster.yaml").read_text())


def policy_text(name):
    return (REPOSITORY / f"workflows/iam/{name}.json").read_text()


def listed(value):
    return value if isinstance(value, list) else [value]


@dataclass
class Request:
    """One question that AWS puts to IAM."""

    action: str
    resource: str
    context: dict = field(default_factory=dict)


@dataclass
class Grant:
    action: str
    resource: str
    conditions: dict

    def allows(self, request):
        return (
            self.action == request.action  # so an action with a wildcard counts as needless
            and fnmatchcase(request.resource, self.resource)
            and self.conditions.items() <= request.context.items()
        )


def grants_of(*names):
    grants = []
    for statement in (statement for name in names for statement in json.loads(policy_text(name))["Statement"]):
        conditions = statement.get("Condition", {})
        assert statement["Effect"] == "Allow" and set(conditions) <= {"StringEquals"}, "beyond this model of IAM"
        for action in listed(statement["Action"]):
            grants += [Grant(action, arn, conditions.get("StringEquals", {})) for arn in listed(statement["Resource"])]
    return grants


def denied(requests, grants):
    return [request for request in requests if not any(grant.allows(request) for grant in grants)]


def tag_context(prefix, pairs):
    return {f"aws:{prefix}/{pair['Key']}": pair["Value"] for pair in pairs}


class Aws:
    """`ec2` and `iam` are an administrator's clients. Ray's come from boto3's default session."""

    def __init__(self, region):
        self.region, self.full_zones = region, set()
        self.ec2, self.iam = (boto3.Session().client(service, region) for service in ("ec2", "iam"))
        boto3.setup_default_session()
        self._requests = []
        boto3.DEFAULT_SESSION.events.register("provide-client-params", self._on_call)

    @contextmanager
    def recording(self, requests):
        self._requests = requests
        yield
        self._requests = []

    def instance(self, instance_id):
        return self.ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"][0]

    def _on_call(self, params, model, **_):
        self._requests.extend(self._requests_for(model.service_model.service_name, model.name, params))
        if model.name == "RunInstances":
            subnet = self.ec2.describe_subnets(SubnetIds=[params["SubnetId"]])["Subnets"][0]
            if subnet["AvailabilityZone"] in self.full_zones:
                raise ClientError({"Error": {"Code": "InsufficientInstanceCapacity", "Message": "full"}}, model.name)

    def _requests_for(self, service, operation, params):
        """A call is authorized for each resource that it touches, and for what EC2 does on the caller's behalf."""
        action, prefix = f"{service}:{operation}", f"arn:aws:ec2:{self.region}:{ACCOUNT}:"
        new_tags = {}
        for specification in params.get("TagSpecifications", []):
            new_tags = tag_context("RequestTag", specification["Tags"])
            resource = f"{prefix}{specification['ResourceType']}/*"
            yield Request("ec2:CreateTags", resource, new_tags | {"ec2:CreateAction": operation})
        match operation:
            case "RunInstances":
                yield Request(action, f"{prefix}instance/*", new_tags)
                yield Request(action, f"arn:aws:ec2:{self.region}::image/ami-resolved")
                used = ["volume/*", "network-interface/*", f"subnet/{params['SubnetId']}"]
                used += [f"key-pair/{params['KeyName']}", *(f"security-group/{g}" for g in params["SecurityGroupIds"])]
                yield from (Request(action, prefix + resource) for resource in used)
                profile = self.iam.get_instance_profile(InstanceProfileName=params["IamInstanceProfile"]["Name"])
                (role,) = profile["InstanceProfile"]["Roles"]
                yield Request("iam:PassRole", role["Arn"], {"iam:PassedToService": "ec2.amazonaws.com"})
                if parameter := params["ImageId"].partition("resolve:ssm:")[2]:
                    yield Request("ssm:GetParameters", f"arn:aws:ssm:{self.region}::parameter{parameter}")
            case "CreateKeyPair":
                yield Request(action, f"{prefix}key-pair/{params['KeyName']}")
            case "CreateSecurityGroup":
                yield Request(action, f"{prefix}security-group/*", new_tags)
                yield Request(action, f"{prefix}vpc/{params['VpcId']}")
            case "AuthorizeSecurityGroupIngress":
                yield Request(action, f"{prefix}security-group/{params['GroupId']}", self._tags_on(params["GroupId"]))
            case "CreateTags" | "TerminateInstances":
                for instance in params.get("Resources") or params["InstanceIds"]:
                    yield Request(action, f"{prefix}instance/{instance}", self._tags_on(instance))
            case _:
                yield Request(action, "*")

    def _tags_on(self, resource):
        found = self.ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": [resource]}])
        return tag_context("ResourceTag", found["Tags"])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    """An account with the roles that docs/clusters.md creates."""
    home, port = tmp_path_factory.mktemp("aws"), free_port()
    variables = {
        "HOME": str(home),  # Ray writes its SSH key there
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "fake",
        "AWS_SECRET_ACCESS_KEY": "fake",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    }
    with pytest.MonkeyPatch.context() as patch, (home / "moto.log").open("w") as log:
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setattr(boto3, "DEFAULT_SESSION", None)
        patch.setattr(node_provider, "TAG_BATCH_DELAY", 0)
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
        server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until(lambda: is_listening(port), timeout=60, process=server)
            aws = Aws(shipped_config()["provider"]["region"])
            assert aws.ec2.meta.endpoint_url == aws.iam.meta.endpoint_url == variables["AWS_ENDPOINT_URL"]
            for role, policies in {"yelp-ray-head": ["head", "worker"], "yelp-ray-worker": ["worker"]}.items():
                aws.iam.create_role(RoleName=role, AssumeRolePolicyDocument=policy_text("trust"))
                for name in policies:
                    aws.iam.put_role_policy(RoleName=role, PolicyName=name, PolicyDocument=policy_text(name))
                aws.iam.create_instance_profile(InstanceProfileName=role)
                aws.iam.add_role_to_instance_profile(InstanceProfileName=role, RoleName=role)
            yield aws
        finally:
            server.kill()
            server.wait()
            utils.resource_cache.cache_clear()
            utils.client_cache.cache_clear()


def provider_for(config):
    return node_provider.AWSNodeProvider(config["provider"], config["cluster_name"])


def launch(config, node_type, kind):
    """What `ray up` asks of the provider for a head, and the autoscaler for a worker."""
    provider, node_config = provider_for(config), config["available_node_types"][node_type]["node_config"]
    node_tags = {
        tags.TAG_RAY_NODE_KIND: kind,
        tags.TAG_RAY_USER_NODE_TYPE: node_type,
        tags.TAG_RAY_LAUNCH_CONFIG: hash_launch_conf(node_config, {}),
    }
    provider.create_node(node_config, node_tags, 1)
    (node,) = provider.non_terminated_nodes(node_tags)
    assert provider.internal_ip(node) and provider.external_ip(node)
    provider.set_node_tags(node, {tags.TAG_RAY_NODE_STATUS: tags.STATUS_UP_TO_DATE})
    return node


@pytest.fixture(scope="module")
def life(aws):
    """`ray up`, two nights, and `ray down`. On the second night, the first night's zone is full."""
    requests, workers = {"launcher": [], "head": []}, []
    with aws.recording(requests["launcher"]):
        config = sdk.bootstrap_config(shipped_config(), no_config_cache=True)
        head = aws.instance(launch(config, "head", tags.NODE_KIND_HEAD))
    provider = provider_for(config)
    with aws.recording(requests["head"]):
        for _ in range(2):
            workers.append(aws.instance(launch(config, "gpu", tags.NODE_KIND_WORKER)))
            provider.terminate_nodes([workers[-1]["InstanceId"]])
            aws.full_zones.add(workers[-1]["Placement"]["AvailabilityZone"])
        between_nights = provider.non_terminated_nodes({})
    with aws.recording(requests["launcher"]):
        provider.terminate_nodes(provider.nodes_for_teardown({}))
    return SimpleNamespace(config=config, head=head, workers=workers, between_nights=between_nights, requests=requests)


def test_both_node_types_launch_with_their_own_roles_and_are_terminated(aws, life):
    for name, instance, role in (("head", life.head, "yelp-ray-head"), ("gpu", life.workers[0], "yelp-ray-worker")):
        assert instance["State"]["Name"] == "running"
        assert instance["IamInstanceProfile"]["Arn"].endswith(f"/{role}")
        assert aws.instance(instance["InstanceId"])["State"]["Name"] == "terminated"
        # The plan trusts these numbers before the node exists.
        (hardware,) = aws.ec2.describe_instance_types(InstanceTypes=[instance["InstanceType"]])["InstanceTypes"]
        resources = life.config["available_node_types"][name]["resources"]
        assert resources["CPU"] == hardware["VCpuInfo"]["DefaultVCpus"]
        assert resources.get("GPU", 0) == sum(gpu["Count"] for gpu in hardware.get("GpuInfo", {}).get("Gpus", []))
    assert life.between_nights == [life.head["InstanceId"]]


def test_a_night_moves_to_another_zone_when_the_last_one_is_full(life):
    first, second = (worker["Placement"]["AvailabilityZone"] for worker in life.workers)
    assert first != second


@pytest.mark.parametrize("caller", ["launcher", "head"])
def test_a_policy_allows_every_call_and_has_no_needless_grant(life, caller):
    requests, grants = life.requests[caller], grants_of(caller)
    assert {"iam:PassRole", "ssm:GetParameters"} <= {request.action for request in requests}
    assert denied(requests, grants) == []
    assert [grant for grant in grants if not denied(requests, [other for other in grants if other is not grant])] == []


@pytest.mark.parametrize("caller", ["launcher", "head"])
def test_a_policy_does_not_reach_another_cluster_or_role(life, caller):
    others = []
    for request in life.requests[caller]:
        if request.action == "iam:PassRole":
            others.append(replace(request, resource=f"arn:aws:iam::{ACCOUNT}:role/another"))
        elif ":instance/" in request.resource and "ec2:CreateAction" not in request.context:
            others.append(replace(request, context=dict.fromkeys(request.context, "another")))
    assert others and denied(others, grants_of(caller)) == others


def test_a_worker_can_make_none_of_the_launchers_calls(life):
    requests = life.requests["launcher"] + life.requests["head"]
    assert denied(requests, grants_of("worker")) == requests


def ssh_sources(aws, config):
    (group,) = {g for node in config["available_node_types"].values() for g in node["node_config"]["SecurityGroupIds"]}
    rules = aws.ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
    assert [pair["GroupId"] for rule in rules for pair in rule["UserIdGroupPairs"]] == [group]
    return [(rule.get("FromPort"), source["CidrIp"]) for rule in rules for source in rule["IpRanges"]]


def ssh_from(addresses):
    return {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": addresses}]}


def bootstrap_with(**security_group):
    config = prepare_config(shipped_config())
    config["provider"]["security_group"] |= security_group
    return bootstrap_aws(config)


def test_ssh_is_opened_once_because_a_repeated_rule_is_refused(aws, life):
    assert ssh_sources(aws, life.config) == [(22, "0.0.0.0/0")]
    with pytest.raises(ClientError, match=r"InvalidPermission\.Duplicate"):
        bootstrap_with(GroupName="repeated", IpPermissions=[ssh_from("0.0.0.0/0")])


def test_a_group_that_is_made_beforehand_keeps_ssh_narrow(aws):
    group = aws.ec2.create_security_group(GroupName="narrow", Description="narrow")["GroupId"]
    rules = [{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}, ssh_from("203.0.113.0/24")]
    aws.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rules)
    assert ssh_sources(aws, bootstrap_with(GroupName="narrow")) == [(22, "203.0.113.0/24")]
