"""The model store: the files that outlive Redis, in a folder on disk or in an S3 bucket. From the top down:

models                         trained models
snapshots, imports, segments   the backup: saved states, and what is needed to replay from them
erasures                       erasures that no snapshot holds yet
archive                        the folder that holds the backup
folder                         the format of one immutable folder, with checksums
open_backend, disk, bucket     the two places where files can be, behind the protocol in `backend`
"""
