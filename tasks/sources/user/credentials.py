"""Expands `${VARIABLE}` in a source's settings, and masks the credentials that they contain."""

import base64
import os
import re
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from eigenhouse.configs.loader import read_dotenv
from eigenhouse.configs.section import Secret
from eigenhouse.errors import SettingsError

VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")
# The name of a header, query parameter or variable that holds a credential.
CREDENTIAL_NAME_PATTERN = re.compile(
    r"(?i)token|secret|pass|pwd|auth(?!or\b)|credential|cookie|session|signature|(key|sig)$|odbc_connect"
)
USER_INFO_PATTERN = re.compile(r"://([^/?#]*)@")
# A shorter string can occur in data by chance.
MIN_DISTINCTIVE_LENGTH = 8


class CredentialMask:
    """Collects the credentials of the source `source_name` as its settings are expanded."""

    def __init__(self, source_name: str) -> None:
        self._source_name = source_name
        self._credentials: set[str] = set()

    def expand_url(self, setting: Secret, setting_name: str) -> str:
        """Return the URL in `setting`. A variable in its user information or after `=` is percent-encoded."""
        template = setting.reveal().strip()

        def expand_variable(match: re.Match[str]) -> str:
            value = self._read_variable(match[1], setting_name)
            before, after = template[: match.start()], template[match.end() :]
            is_user_info = re.search(r"://[^/@]*$", before) and re.match(r"[^/]*@", after)
            return quote(value, safe="") if is_user_info or before.endswith("=") else value

        url = VARIABLE_PATTERN.sub(expand_variable, template)
        if user_info := USER_INFO_PATTERN.search(url):
            user, _, password = user_info[1].partition(":")
            # An HTTP service takes a token as the user name.
            is_token = not password and url.lower().startswith("http")
            self.add_credential(user if is_token else password)
            self.add_credential(base64.b64encode(unquote(f"{user}:{password}").encode()).decode())
        for name, value in re.findall(r"[?&;]([^=&;]+)=([^&;#]+)", url):
            if CREDENTIAL_NAME_PATTERN.search(name):
                self.add_credential(value)
        return url

    def expand_header(self, name: str, setting: Secret) -> str:
        """Return the value of the header `name`."""
        value = VARIABLE_PATTERN.sub(
            lambda match: self._read_variable(match[1], f"headers.{name}"), setting.reveal()
        ).strip()
        if CREDENTIAL_NAME_PATTERN.search(name):
            self.add_credential(value.rpartition(" ")[2])
        return value

    def add_credential(self, value: str) -> None:
        """Mask `value` from now on, whether it is percent-encoded or not."""
        spellings = {value, unquote(value), unquote_plus(value), quote(value, safe=""), quote_plus(value)}
        self._credentials |= spellings - {""}

    def mask_text(self, text: str) -> str:
        """Return `text` with each credential replaced. A short one is replaced only where it is a whole word."""
        for credential in sorted(self._credentials, key=len, reverse=True):
            pattern = re.escape(credential)
            text = re.sub(
                pattern if len(credential) >= MIN_DISTINCTIVE_LENGTH else rf"(?<!\w){pattern}(?!\w)",
                "***",
                text,
            )
        return text

    def mask_content(self, content: bytes) -> bytes:
        """Return a response body without the credentials that the service echoed. Its length is unchanged."""
        for credential in sorted(map(str.encode, self._credentials), key=len, reverse=True):
            if len(credential) >= MIN_DISTINCTIVE_LENGTH:
                content = content.replace(credential, b"*" * len(credential))
        return content

    def _read_variable(self, name: str, setting_name: str) -> str:
        if not (value := (os.environ.get(name) or read_dotenv().get(name, "")).strip()):
            raise SettingsError(
                f"sources.{self._source_name}.{setting_name} refers to ${{{name}}}, "
                "which is set neither in the environment nor in .env."
            )
        if CREDENTIAL_NAME_PATTERN.search(name):
            self.add_credential(value)
        return value
