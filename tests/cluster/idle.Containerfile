# The sandbox image of every pod in the cluster tier, and the image of its workloads.
FROM scratch
COPY busybox /busybox
ENTRYPOINT ["/busybox", "sleep", "infinity"]
