"""An SMTP server on loopback that wants STARTTLS and a login. Its arguments are a key and a
certificate. It prints its port, and then each message as a mail reader would decode it, in JSON.
"""

import asyncio
import email
import email.policy
import json
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult


class Printer:
    async def handle_DATA(self, _server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        headers = {name.lower(): str(value) for name, value in message.items()}
        mail = {"recipients": envelope.rcpt_tos, "headers": headers, "body": message.get_content()}
        print(json.dumps({"hello": session.host_name, **mail}), flush=True)
        return "250 OK"


def authenticate(_server, _session, _envelope, _mechanism, login):
    return AuthResult(success=tuple(login) == (b"gpus", b"hunter2"), handled=False)


async def main():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(sys.argv[2], sys.argv[1])
    guards = {"require_starttls": True, "auth_required": True, "authenticator": authenticate}
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(Printer(), hostname="mail", tls_context=tls, **guards), "127.0.0.1", 0
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
