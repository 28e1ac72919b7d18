"""The names under which the source stores rows and cached responses, and the titles of its indices."""

SOURCE_NAME = "jse"
PINNED_DATASET = "sa_indexes"
YAHOO_DATASET = "yahoo"

# Shortened from the pinned file's ShareName column.
INDEX_TITLES = frozendict(
    FINI15TR="Financials",
    INDI25TR="Industrials",
    J205LCTR="Large Cap",
    J430TR="Cap SWIX 40",
    J433TR="Capped SWIX",
    JALSHTR="All Share",
    JCAP40TR="Capped 40",
    JGROWTR="Growth",
    JMOTETR="Telecoms",
    JNCCGTR="Health Care",
    JSAPYTR="Property",
    JSHR40TR="SWIX Top 40",
    JSHRALTR="SWIX",
    JSMLCTR="Small Cap",
    JVALUTR="Value",
    MIDCAPTR="Mid Cap",
    RESI20TR="Resources",
    TOP40TR="Top 40",
)
