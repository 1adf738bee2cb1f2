"""The size criteria of RANO 2.0 (Wen et al., J Clin Oncol 41:5187, 2023), as functions of records."""
