"""Mail content that a careless encoder would change."""

SENDER = "shop@acme.test"
RECIPIENT = "customer@acme.test"
# Long enough to be folded.
SUBJECT = "Ihre Bestätigung für März, 注文の確認, and a receipt for 12 € that is attached to this mail ✓"
FILE_NAME = "receipt.bin"
FILE = bytes(range(256)) * 8 + b"\r\n.\r\n\n"
IMAGE_NAME = "logo.png"
IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(range(64))
KEY_HEADER = "X-Bird-Idempotency-Key"
