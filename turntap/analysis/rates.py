# SHIM MODULE
from turntap.analysis.statistics import NOT_MEASURED as NOT_MEASURED  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import MEASURES as MEASURES  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import EpisodeCounts as Score  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import Rate as Rate  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import estimate_rate as estimate  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import percent as percent  # isort: skip  # fmt: skip  # SHIM
