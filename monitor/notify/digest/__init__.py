"""The digest: one document that is also the mail, the page and the HTML report."""
