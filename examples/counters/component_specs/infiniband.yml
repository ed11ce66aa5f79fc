host: infiniband
