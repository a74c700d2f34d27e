stagecoach_layer(optim PUBLIC stagecoach_model)
