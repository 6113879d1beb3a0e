#!/bin/sh
# Makes these files again, with libjpeg-turbo's cjpeg. A scan is "components: band Ah Al".
cd "$(dirname "$0")" || exit
make_file() {
  name=$1 && echo "$2" > scans.txt && shift 2
  djpeg -crop 61x37+16+2 ../odd/baseline_444_a.jpg |
    cjpeg -baseline -quality 95 -scans scans.txt "$@" > "$name.jpg"
  rm scans.txt
}
dc="0 1 2: 0 0 0 0;"
chroma="1: 1 63 0 0; 2: 1 63 0 0;"
make_file bands "$dc 0: 1 2 0 0; 0: 63 63 0 0; $chroma 0: 3 62 0 0;" -sample 1x2
make_file bits "0: 0 0 0 2; 1 2: 0 0 0 1; 0: 1 63 0 3; 0: 1 63 3 2; 0: 0 0 2 1; 0: 1 9 2 1;
  0: 10 63 2 1; $chroma 0: 1 63 1 0; 0 1 2: 0 0 1 0;" -restart 3B
make_file sequential "0: 0 63 0 0; 1 2: 0 63 0 0;" -restart 1
make_file wide_chroma "$dc 0: 1 63 0 0; $chroma" -sample 2x2,2x1,2x1
make_file quarter_chroma "$dc 0: 1 63 0 0; $chroma" -sample 4x1
make_file unrefined "$dc 0: 1 63 0 1; $chroma"
