"""Aliases of fact column headers and values. Patterns match whole cells, in snake_case."""

YES = r"y|yes|true|1|1_0|present|positive|pos|detected"
NO = r"n|no|false|0|0_0|absent|negative|neg|not_detected"
_IDH_VARIANT = r"(p_)?(r|arg)(132|172)[a-z]{1,3}"
_MUTANT = r"mut(ant|ated|ation)?"
_WILDTYPE = rf"wt|wild_?type|(non?|not)_?{_MUTANT}"

# By value, whichever fact takes it.
VALUES: dict[str, str] = {
    "yes": YES,
    "no": NO,
    "female": r"f|woman",
    "male": r"m|man",
    "mutant": _MUTANT,
    "wildtype": _WILDTYPE,
    "methylated": r"meth|hyper_?methylated",
    "unmethylated": r"(un|non|not)_?meth(ylated)?",
    "indeterminate": r"equivocal|inconclusive|borderline",
    "codeleted": rf"(1p_?19q_)?co_?del(eted|etion)?|{YES}",
    "intact": rf"(non?|not)_?co_?del(eted|etion)?|retained|{NO}",
    "gross_total": r"gtr|(gross_?total|total|complete)(_resection)?",
    "subtotal": r"str|(sub_?total|partial)(_resection)?",
    "biopsy": r"bx|biopsy_only|(stereotactic|needle)_biopsy",
    "left": r"l",
    "right": r"r",
    "insular": r"insula",
    **{lobe: f"{lobe}_lobe" for lobe in ("frontal", "temporal", "parietal", "occipital")},
}

# By fact and value. A negative stain is absent on purpose: it excludes one IDH variant only.
FACT_VALUES: dict[tuple[str, str], str] = {
    ("idh", "mutant"): rf"(idh[12]?_?)?({_IDH_VARIANT}(_{_MUTANT})?|{_MUTANT}(_nos|_{_IDH_VARIANT})?|positive)",
    ("idh", "wildtype"): rf"idh_?({_WILDTYPE})",
    ("tert", "mutant"): r"c228t|c250t",
    ("dead", "yes"): r"dead|deceased|died",
    ("dead", "no"): r"alive|living|censored",
    ("egfr_amplification", "yes"): r"amplified",
    ("egfr_amplification", "no"): r"(not|non)_?amplified",
    ("diagnosis", "glioblastoma"): r"gbm|glioblastoma_multiforme|gliosarcoma|giant_cell_glioblastoma",
    ("diagnosis", "astrocytoma"): r"(diffuse|anaplastic)_astrocytoma",
    ("diagnosis", "oligodendroglioma"): r"anaplastic_oligodendroglioma",
    ("diagnosis", "oligoastrocytoma"): r"anaplastic_oligoastrocytoma",
    ("diagnosis", "low_grade_glioma"): r"lgg|(diffuse_)?low(er)?_grade_glioma",
    ("diagnosis", "diffuse_glioma"): r"glioma",
    ("diagnosis", "h3_altered_glioma"): r"dmg|dipg|diffuse_(midline|hemispheric)_glioma(_h3\w*)?",
    ("diagnosis", "circumscribed_glioma"): r"pilocytic_astrocytoma|pleomorphic_xanthoastrocytoma|pxa",
}

GRADE = r"((cns_)?who_?)?(grade_?|g)?(?P<grade>[1-4]|i{1,3}|iv)(_0+)?"
# What an integrated diagnosis says besides the tumour's name.
QUALIFIERS: dict[str, str] = {
    "idh": rf"_(?P<cell>idh_?({_MUTANT}|{_WILDTYPE}))",
    "codeletion_1p19q": r"(_and)?_(?P<cell>1p_?19q_co_?deleted)",
    "grade": r"_(?P<cell>((cns_)?who_(grade_)?|grade_)([1-4]|i{1,3}|iv))",
}
