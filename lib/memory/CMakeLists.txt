# docs/library.md has this target bring all that a program needs to load and train a model without MPI.
stagecoach_layer(memory PUBLIC stagecoach_model stagecoach_optim stagecoach_formats)
