"""A certificate authority that lasts for one test run."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder, name):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = name
        self.file = self._sign(name, self._key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name, address="127.0.0.1", password=None):
        """The paths of a new certificate and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        lock = serialization.NoEncryption()
        if password:
            lock = serialization.BestAvailableEncryption(password.encode())
        key_file = self._folder / f"{name}.key"
        key_file.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock))
        valid_for = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
        return self._sign(name, key, valid_for), key_file

    def _sign(self, name, key, extension):
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string(f"CN={self._name}"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        file = self._folder / f"{name}.crt"
        file.write_bytes(certificate.public_bytes(PEM))
        return file
