"""Maximum input sizes. Larger inputs are rejected before any work starts."""

MAX_PHOTOS = 5_000_000
MAX_VOLUNTEERS = 1_000_000
MAX_HOURS = 24 * 90
MAX_RUNS = 1_000_000
MAX_FILE_BYTES = 4 * 2**30
# JSON, XML, workbooks and scenarios are held in memory whole; CSV and Parquet are streamed.
MAX_DOCUMENT_BYTES = 2**30
MAX_ROWS = 50_000_000
MAX_SHEET_CELLS = 50_000_000
# Real tables compress about tenfold, so a higher ratio indicates a decompression bomb.
MAX_UNPACK_RATIO = 200
MAX_REPEATS = 200  # draws of each random sample in an evaluation
MAX_EXPERIMENT_VOLUNTEERS = 10_000
MAX_EXPERIMENT_ANSWERS = 30_000_000
MAX_EXPERIMENT_PAIRS = 250_000_000  # photos × volunteers
MAX_SHIFTS = 10_000_000
MAX_TOWNS = 10_000
MAX_GROUPS = 100
MAX_EVENTS = 100
MAX_SCENARIO_BYTES = 2**20
MAX_SWEEP_POINTS = 1000
MAX_JOBS = 512
