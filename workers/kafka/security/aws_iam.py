"""Amazon MSK's login, by AWS's own signer and its usual sources of credentials."""

import logging
import os
from importlib.util import find_spec

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.security.tokens import Token, TokenError, TokenLogin

MECHANISM = "AWS_MSK_IAM"

logging.getLogger("botocore").setLevel(logging.WARNING)  # below that it logs what it signs


class AwsIam(TokenLogin):
    def __init__(self) -> None:
        super().__init__("sketchwood", {})
        if find_spec("aws_msk_iam_sasl_signer") is None:
            raise SketchwoodError(f'{MECHANISM} needs AWS\'s signer. Install the extra "aws".')
        self._region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if not self._region:
            raise SketchwoodError(f"{MECHANISM} needs AWS_REGION, which is not set.")

    def _fetch(self, asked_at: float) -> Token:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            value, expires_at_ms = generate_auth_token(self._region)
        except (BotoCoreError, ClientError, ValueError) as error:
            raise TokenError(f"cannot sign in with AWS IAM: {error}.") from error
        return Token(value, expires_at_ms / 1000)
