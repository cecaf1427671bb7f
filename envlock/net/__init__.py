"""The one HTTP client: credentials, mirrors and retries."""
