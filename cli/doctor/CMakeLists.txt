ranktrace_embed(${PROJECT_BINARY_DIR}/generated/doctor_programs.h kDoctorPrograms
  ${CMAKE_CURRENT_SOURCE_DIR}/programs
  describe_python.py
  mpi4py_job.py
  mpi_job.c
  torch_job.py)

target_sources(ranktrace_cli PRIVATE
  doctor.cpp
  folders.cpp
  gpu.cpp
  mpi.cpp
  python.cpp
  scratch.cpp
  self_test.cpp
  setup.cpp
  supervisor.cpp)
