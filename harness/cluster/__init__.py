"""Jobs on the cluster that infra/ makes: the commands, and what runs on its machines."""
