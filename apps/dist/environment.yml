# What the archive and the wheel are built with. The sysroot sets the oldest glibc that they run on.
channels: [conda-forge]
dependencies:
  - sysroot_linux-64=2.28
  - gcc_linux-64=14
  - gxx_linux-64=14
  - openmpi=4.1
  # The build for OpenMP would replace GCC's OpenMP with LLVM's.
  - libopenblas=*=pthreads*
  - openblas
  - _openmp_mutex=*=*gnu*
  - onednn=*=omp*
  # The other build links LZO, which is under the GPL.
  - libarchive=*=lgpl*
  - libboost-devel
  - libparquet
  - libhwy
  - fmt
  - nlohmann_json
  - xxhash
  - pcre2
  - libutf8proc
  - libcurl
  - zlib
  - zstd
  - openssl
  - expat
  - libhwloc
  - cmake
  - ninja
  # For package.py.
  - python=3.12
  - patchelf
  - wheel
  # For tests/dist/check.py.
  - bubblewrap
  - pip
  - pyarrow-core
  - uv
