# For Open MPI and its ranks on each host, given the folder $bundle.
export OPAL_PREFIX="$bundle" PMIX_INSTALL_PREFIX="$bundle" OPENBLAS_NUM_THREADS="${OPENBLAS_NUM_THREADS:-1}"
# The command's folder is last, since in a wheel it has a Python that a reward program must not get.
export PATH="$bundle/bin:$PATH:${bundle%/lib/stagecoach}/bin"
