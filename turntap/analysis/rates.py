# SHIM MODULE
from turntap.analysis.statistics import NOT_MEASURED as NOT_MEASURED  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import MEASURES as MEASURES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import EpisodeCounts as Score  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import Rate as Rate  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import estimate_rate as estimate  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.analysis.statistics import percent as percent  # noqa  # isort: skip  # fmt: skip  # SHIM
