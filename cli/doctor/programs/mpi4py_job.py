"""The self-test on MPI, where there is no compiler: rank 1 gives up while rank 0 waits for it."""

from mpi4py import MPI

for step in range(3):
    if step == 2 and MPI.COMM_WORLD.rank == 1:
        MPI.COMM_WORLD.Abort(1)  # <- cause
    MPI.COMM_WORLD.Barrier()
