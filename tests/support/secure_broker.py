"""One real Kafka with a listener for each way to connect, and its authorizer on."""

from contextlib import closing, contextmanager

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.support.broker import jar_broker
from tests.support.certificates import Authority
from tests.support.ports import free_port
from tests.support.token_endpoint import TokenEndpoint

USER = "owner"  # may do anything
PASSWORD = "hush:7+q/Z%41 ="  # with the characters that encodings get wrong
PROTOCOLS = {
    "tls": "SSL",
    "mutual": "SSL",
    "misnamed": "SSL",  # its certificate is for another address
    "plain": "SASL_SSL",
    "scram": "SASL_SSL",
    "oauth": "SASL_SSL",
    "clear": "SASL_PLAINTEXT",
}
_MODULES = "org.apache.kafka.common.security"


class SecureBroker:
    def __init__(self, folder):
        self.folder = folder
        self.authority = Authority(folder, "authority")
        self.addresses = {listener: f"127.0.0.1:{free_port()}" for listener in PROTOCOLS}
        self.tokens = TokenEndpoint(PASSWORD, self.authority.issue("provider"))
        self.client_certificate = self.authority.issue(USER, password=PASSWORD)
        self.open_address = self.admin = None

    def variables(self, listener, **changes):
        """The environment that connects to a listener. A change to None removes a variable."""
        certificate, key = self.client_certificate
        password = {"SASL_USERNAME": USER, "SASL_PASSWORD": PASSWORD}
        oauth = {"TOKEN_URL": self.tokens.url, "CLIENT_ID": USER, "CLIENT_SECRET": PASSWORD}
        oauth |= {"CA": self.authority.file, "SCOPE": "kafka", "EXTENSIONS": "logicalCluster=one"}
        own = {
            "mutual": {"TLS_CERT": certificate, "TLS_KEY": key, "TLS_KEY_PASSWORD": PASSWORD},
            "plain": {"SASL_MECHANISM": "PLAIN", **password},
            "scram": {"SASL_MECHANISM": "SCRAM-SHA-512", **password},
            "oauth": {f"OAUTH_{name}": value for name, value in oauth.items()},
            "clear": {"SASL_MECHANISM": "SCRAM-SHA-256", **password, "TLS": "false", "TLS_CA": None},
        }
        chosen = {"TLS_CA": self.authority.file} | own.get(listener, {}) | changes
        return {f"SKETCHWOOD_{name}": str(value) for name, value in chosen.items() if value is not None}

    def add_user(self, name, mechanism=ScramMechanism.SCRAM_SHA_512):
        user = UserScramCredentialUpsertion(name, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
        self.admin.alter_user_scram_credentials([user])[name].result()

    def allow(self, user, rights):
        """Rights are (operation, kind of resource, name). A name that ends in * is a prefix."""
        bindings = [
            AclBinding(
                ResourceType[kind],
                name.removesuffix("*"),
                ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for operation, kind, name in rights
        ]
        for request in self.admin.create_acls(bindings).values():
            request.result()

    def settings(self, broker):
        ours = ",".join(f"{name.upper()}://{address}" for name, address in self.addresses.items())
        protocols = {"plaintext": "PLAINTEXT", "controller": "PLAINTEXT"} | PROTOCOLS
        scram = f"{_MODULES}.scram.ScramLoginModule required;"
        of_listeners = {
            "mutual.ssl.client.auth": "required",
            "misnamed.ssl.keystore.location": self._keystore("elsewhere", "127.0.0.2"),
            "plain.sasl.enabled.mechanisms": "PLAIN",
            "plain.plain.sasl.jaas.config": (
                f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "scram.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "scram.scram-sha-512.sasl.jaas.config": scram,
            "clear.sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "clear.scram-sha-256.sasl.jaas.config": scram,
            "oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
            "oauth.oauthbearer.connections.max.reauth.ms": 3_600_000,  # a session ends with its token
            "oauth.oauthbearer.sasl.jaas.config": (
                f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
            ),
        }
        return {
            "listeners": f"PLAINTEXT://{broker.address},CONTROLLER://{broker.controller},{ours}",
            "advertised.listeners": f"PLAINTEXT://{broker.address},{ours}",
            "listener.security.protocol.map": ",".join(f"{n.upper()}:{p}" for n, p in protocols.items()),
            "num.network.threads": 1,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._keystore("broker", "127.0.0.1"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.file,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER};User:CN={USER}",
            **{f"listener.name.{key}": value for key, value in of_listeners.items()},
        }

    def _keystore(self, name, address):
        store = self.folder / f"{name}.pem"
        store.write_bytes(b"".join(file.read_bytes() for file in self.authority.issue(name, address)))
        return store


@contextmanager
def secure_broker(folder):
    secure = SecureBroker(folder)
    with closing(secure.tokens), jar_broker(secure.settings) as broker:
        secure.open_address = broker.address
        secure.admin = AdminClient({"bootstrap.servers": broker.address})
        secure.add_user(USER, ScramMechanism.SCRAM_SHA_256)
        secure.add_user(USER, ScramMechanism.SCRAM_SHA_512)
        yield secure
