"""What users do to stored records. Each change is one transaction, which also writes its entry in the audit log."""
