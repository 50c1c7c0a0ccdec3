"""Mail programs. Each builds its message anew, submits it under a key, and gives the server's reply to it."""

import base64
import json
import re
import smtplib
import subprocess
import tempfile
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from pathlib import Path

from interop.harness.http import DEADLINE
from interop.harness.node import ADMIN_KEY
from interop.samples import FILE, FILE_NAME, IMAGE, IMAGE_NAME, KEY_HEADER, RECIPIENT, SENDER


def with_smtplib(port: int, key: str, subject: str) -> str:
    message = EmailMessage(SMTP)
    headers = {"From": SENDER, "To": RECIPIENT, "Subject": subject, KEY_HEADER: key}
    for name, value in (
        headers | {"Date": formatdate(), "Message-ID": make_msgid(domain="client.test")}
    ).items():
        message[name] = value
    cid = make_msgid(domain="client.test")
    message.set_content(f'<p>Thank you.</p><img src="cid:{cid[1:-1]}">', subtype="html")
    message.add_related(IMAGE, "image", "png", cid=cid, filename=IMAGE_NAME, disposition="inline")
    message.add_attachment(FILE, "application", "octet-stream", filename=FILE_NAME)
    with smtplib.SMTP("127.0.0.1", port, "client.test", DEADLINE) as client:
        client.login("semel", ADMIN_KEY)
        # `send_message` would not give the reply.
        client.mail(SENDER)
        client.rcpt(RECIPIENT)
        code, text = client.data(message.as_bytes())
    return f"{code} {text.decode()}"


def with_nodemailer(port: int, key: str, subject: str) -> str:
    job = {
        "port": port,
        "token": ADMIN_KEY,
        "message": {"from": SENDER, "to": RECIPIENT, "subject": subject, "headers": {KEY_HEADER: key}},
        "file": {"filename": FILE_NAME, "content": base64.b64encode(FILE).decode()},
        "image": {"filename": IMAGE_NAME, "content": base64.b64encode(IMAGE).decode()},
    }
    command = ["node", str(Path(__file__).with_name("nodemailer.js"))]
    return subprocess.check_output(command, input=json.dumps(job), text=True, timeout=DEADLINE).strip()


def with_swaks(port: int, key: str, subject: str) -> str:
    """It has no way to make an inline image, and does not encode headers."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, FILE_NAME)
        file.write_bytes(FILE)
        command = [
            *("swaks", "--server", f"127.0.0.1:{port}", "--helo", "client.test", "--suppress-data"),
            *("--auth", "LOGIN", "--auth-user", "semel", "--auth-password", ADMIN_KEY),
            *("--from", SENDER, "--to", RECIPIENT, "--body", "Thank you.", "--attach", f"@{file}"),
            *("--header", f"Subject: {Header(subject, 'utf-8').encode(linesep='')}"),
            *("--add-header", f"{KEY_HEADER}: {key}"),
        ]
        run = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=DEADLINE, check=False)
    reply = re.search(r"lines sent\n<\S+ +(.*)", run.stdout)
    if not reply:
        raise RuntimeError(f"swaks did not send the message:\n{run.stdout}")
    return reply[1]
