"""The stages that several kinds of job share. In order: preparing, fitting, summarising, comparing and measuring."""
