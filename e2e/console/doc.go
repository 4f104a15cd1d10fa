// Package console tests `klamm console` in headless Chromium against real clusters. `make test-console` runs it.
//
// The tests are skipped unless KLAMM_CHROMIUM names the browser. With -screenshots DIR they also save a picture of
// every page, light and dark, wide and narrow.
package console
