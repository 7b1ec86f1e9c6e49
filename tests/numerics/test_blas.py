import subprocess
import sys

# In a process of its own, where nothing has loaded a BLAS or claimed its setting yet.
OVERLAP = """
from concurrent.futures import ThreadPoolExecutor
import numpy
from threadpoolctl import threadpool_info
from recsys_stream.numerics.blas import one_blas_thread

def show():
    import scipy.linalg
    print(*{library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"})

earlier, later = one_blas_thread(), one_blas_thread()
with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
    first.submit(earlier.__enter__).result()
    show()
    second.submit(later.__enter__).result()
    first.submit(earlier.__exit__, None, None, None).result()
    second.submit(later.__exit__, None, None, None).result()
show()
"""


def test_trainings_that_overlap_in_threads_leave_blas_as_they_found_it():
    untouched = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info()[0]['num_threads'])"
    usual, overlap = (subprocess.check_output([sys.executable, "-c", code], text=True) for code in (untouched, OVERLAP))
    assert overlap.split() == ["1", usual.strip()]
