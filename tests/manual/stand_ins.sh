#!/bin/sh
# Fills the working directory with small stand-ins for the files that the manual takes its reader to have.
set -eu
ln -s "$PROJECT/configs" "$PROJECT/jobs" .
fixtures=$PROJECT/tests/fixtures

cp "$fixtures/mri/generated.h5" knee.h5
cp "$fixtures/mri/kspace.cfl" "$fixtures/mri/kspace.hdr" "$fixtures/mri/maps.cfl" "$fixtures/mri/maps.hdr" .
for name in houses held-out new; do cp "$fixtures/fit/houses.csv" $name.csv; done
cp "$fixtures/fit/sentences.txt" train.txt

resolvent simulate configs/ct.toml 'solution.shape=[16,32,32]' problem.angles_deg.step=3 problem.angles_deg.count=60 output.file=tooth.h5
for name in scan tooth; do printf '[problem]\nkind = "ct"\ndata = "tooth.h5"\n' >$name.toml; done
