# `make help` prints the text after "##" on each target.
.DEFAULT_GOAL := help

PREFIX  ?= /usr/local
DESTDIR ?=

PROGRAMS := ./controller/cmd/klamm-controller ./broker/cmd/klamm-broker ./client/cmd/klamm
MODULES  := shared controller broker client e2e

# Tools live outside the checkout, so that clones share them.
TOOLS            := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/klamm/bin
COMPAT           := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/klamm/compat
GOLANGCI_VERSION := 2.15.0
COMPOSE_VERSION  := 2.9.1
JAEGER_VERSION   := 1.75.0
JAEGER           := $(TOOLS)/jaeger-$(JAEGER_VERSION)

# Programs, tests and linters all compile the same way, so that they share one build cache.
export CGO_ENABLED := 0
export GOFLAGS     := $(GOFLAGS) -trimpath

# $(call need,PROGRAMS) stops a recipe unless the programs are on the PATH.
need = @for program in $(1); do command -v $$program >/dev/null || \
	{ echo "$$program is missing; install it with your package manager (.ci/run names Debian's packages)"; exit 1; }; done

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build klamm, klamm-broker and klamm-controller into bin/
	go build -o bin/ $(PROGRAMS)

.PHONY: install
install: build ## Copy the programs to PREFIX/bin (default /usr/local; DESTDIR is honoured)
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 $(addprefix bin/,$(notdir $(PROGRAMS))) "$(DESTDIR)$(PREFIX)/bin"

# Go stamps no version on the modules of a workspace, so the linker does.
RELEASE    = $(or $(VERSION),$(shell git describe --tags --always --dirty 2>/dev/null),devel)
STAMPED   := shared/program client/internal/cli
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist

.PHONY: build-release
build-release:
	go build -ldflags "-s $(STAMPED:%=-X github.com/klamm-mq/klamm/%.release=$(RELEASE))" \
		-o "$(or $(OUT),bin)/" $(PROGRAMS)

.PHONY: dist
dist: ## Build archives for Linux and macOS, with checksums, into dist/; VERSION defaults to `git describe`
	@set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; mkdir -p "$(DIST)"; archives=; \
	for platform in $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/}; name="klamm-$(RELEASE)-$$GOOS-$$GOARCH"; \
		echo "$(DIST)/$$name.tar.gz"; archives="$$archives $$name.tar.gz"; \
		$(MAKE) -s build-release VERSION="$(RELEASE)" OUT="$$stage/$$name/bin"; \
		cp -R LICENSE README.md configs docs "$$stage/$$name"; mkdir "$$stage/$$name/deploy"; \
		cp -R deploy/kubernetes deploy/prometheus deploy/systemd "$$stage/$$name/deploy"; \
		tar -C "$$stage" --owner=0 --group=0 --numeric-owner -czf "$(DIST)/$$name.tar.gz" "$$name"; \
	done; \
	cd "$(DIST)"; $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) $$archives >SHA256SUMS

.PHONY: run
run: build ## Run one controller, three brokers and the web console on 127.0.0.1 (ARGS go to `klamm dev`)
	@exec bin/klamm dev $(ARGS)

# Go's test cache cannot see the binaries that the end-to-end tests run, hence -count=1.
.PHONY: test
test: build ## Run the unit and end-to-end tests; needs only Go and make
	KLAMM_BIN="$(CURDIR)/bin" go test -count=1 work

# A server that meets a race exits at once, which fails the test that started it.
.PHONY: test-race
test-race: export CGO_ENABLED := 1
test-race: export GORACE := halt_on_error=1 atexit_sleep_ms=0
test-race: ## Run the same tests, on fewer seeds, with the race detector in the servers too; needs a C compiler
	go build -race -o bin/race/ $(PROGRAMS)
	KLAMM_BIN="$(CURDIR)/bin/race" go test -race -short -count=1 work

# Flags of e2e/faults, such as ARGS=-faults.seed=7 or ARGS='-run Scrubber', go after these and beat them.
FAULTS := KLAMM_BIN="$(CURDIR)/bin" go test -C e2e/faults -count=1 -v -timeout=0 -parallel=4

.PHONY: test-faults
test-faults: build ## Break real clusters under load: 200 random faults, a million writes, every scenario
	$(FAULTS) -faults=full -faults.count=210 -faults.writes=1000001 $(ARGS)

.PHONY: test-faults-smoke
test-faults-smoke: build ## Run the part of test-faults that CI runs
	$(FAULTS) -faults=smoke $(ARGS)
	$(FAULTS) -faults=smoke -faults.secured -run=RandomFaults $(ARGS)

.PHONY: test-starved
test-starved: build ## Saturate every core for five minutes; no broker may be fenced and no leader move
	$(FAULTS) -faults=starved -run=Saturated $(ARGS)

.PHONY: test-limits
test-limits: build ## Hold a broker with a 256 MiB memory limit against clients that misbehave; needs Linux
	KLAMM_BIN="$(CURDIR)/bin" go test -C e2e/limits -count=1 -v -timeout=30m -limits $(ARGS)

.PHONY: test-compat
test-compat: build compat-clients ## Test with Java, kcat, Python and Node clients, Kafka's tools and franz-go's tests
	$(call need,kcat)
	KLAMM_BIN="$(CURDIR)/bin" KLAMM_COMPAT="$(COMPAT)" go test -count=1 -p 1 -timeout 30m $(SMOKE) $(ARGS) ./e2e/compat/...

.PHONY: test-compat-smoke
test-compat-smoke: ## Run the part of test-compat that CI runs
	@$(MAKE) --no-print-directory test-compat SMOKE=-short

# The clients' programs are compiled and their libraries installed in COMPAT, again when a list changes.
CLIENTS := e2e/compat/clients
.PHONY: compat-clients
compat-clients:
	$(call need,python3 npm javac mvn)
	@cmp -s $(CLIENTS)/requirements.txt "$(COMPAT)/venv/requirements.txt" || { \
		echo "installing Python packages in $(COMPAT)" && python3 -m venv --clear "$(COMPAT)/venv" && \
		"$(COMPAT)/venv/bin/pip" install --quiet --disable-pip-version-check -r $(CLIENTS)/requirements.txt && \
		cp $(CLIENTS)/requirements.txt "$(COMPAT)/venv"; }
	@cmp -s $(CLIENTS)/package.json "$(COMPAT)/node_modules/.installed" || { \
		echo "installing Node packages in $(COMPAT)" && cp $(CLIENTS)/package.json "$(COMPAT)" && \
		npm install --prefix "$(COMPAT)" --no-package-lock --no-audit --no-fund --ignore-scripts && \
		cp $(CLIENTS)/package.json "$(COMPAT)/node_modules/.installed"; }
	kafka=$$(go run ./e2e/internal/kafkadist/classpath) && \
		javac -Xlint:all,-path -Werror -proc:none -cp "$$kafka" -d "$(COMPAT)/classes" $(CLIENTS)/*.java

# tsc finds types only in a node_modules above the file, hence the copy.
.PHONY: lint-clients
lint-clients: compat-clients
	"$(COMPAT)/venv/bin/ruff" check --no-cache --line-length 110 $(CLIENTS)
	"$(COMPAT)/venv/bin/ruff" format --no-cache --line-length 110 --diff $(CLIENTS)
	"$(COMPAT)/venv/bin/mypy" --cache-dir "$(COMPAT)/mypy" --strict --ignore-missing-imports $(CLIENTS)
	cp $(CLIENTS)/client.js "$(COMPAT)" && cd "$(COMPAT)" && \
		node_modules/.bin/tsc --noEmit --checkJs --strict --skipLibCheck --module node20 --types node client.js

CONSOLE_ASSETS := client/internal/console/view/assets

.PHONY: lint-console
lint-console: compat-clients
	rm -rf "$(COMPAT)/console" && mkdir "$(COMPAT)/console" && cp $(CONSOLE_ASSETS)/*.js "$(COMPAT)/console"
	cd "$(COMPAT)" && node_modules/.bin/tsc --noEmit --checkJs --strict --noUnusedLocals --noUnusedParameters \
		--skipLibCheck --target es2023 --module preserve --allowUmdGlobalAccess --types uplot console/*.js
	@for file in LICENSE dist/uPlot.iife.min.js dist/uPlot.min.css; do \
		cmp "$(COMPAT)/node_modules/uplot/$$file" "$(CONSOLE_ASSETS)/uplot/$${file#dist/}" || exit 1; done

CHROMIUM ?= chromium

.PHONY: test-console
test-console: build ## Test the web console in Chromium, also against Apache Kafka; SHOTS=DIR saves screenshots
	$(call need,$(CHROMIUM) java mvn)
	KLAMM_BIN="$(CURDIR)/bin" KLAMM_CHROMIUM="$$(command -v $(CHROMIUM))" go test -C e2e/console -count=1 \
		$(if $(SHOTS),-screenshots="$(abspath $(SHOTS))") $(ARGS)

.PHONY: test-jaeger
test-jaeger: build jaeger ## Follow records and requests through a real Jaeger; the first run builds it, for minutes
	KLAMM_BIN="$(CURDIR)/bin" KLAMM_JAEGER="$(JAEGER)" go test -count=1 $(ARGS) ./e2e/jaeger

# Jaeger's go.mod rules out `go install`, so it is built as a dependency of a scratch module.
.PHONY: jaeger
jaeger:
	@test -x "$(JAEGER)" || { echo "building Jaeger $(JAEGER_VERSION) in $(TOOLS)"; \
		scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && cd "$$scratch" && export GOWORK=off && \
		go mod init scratch && go get -tool github.com/jaegertracing/jaeger/cmd/jaeger@v$(JAEGER_VERSION) && \
		go build -o "$(JAEGER)" github.com/jaegertracing/jaeger/cmd/jaeger; }

SIM := go test -C broker/internal/sim -timeout=0

.PHONY: sim
sim: ## Simulate SEEDS clusters under faults, from seed FIRST, on all cores; TRACE=1 tells what happens
	$(SIM) -v -run='^TestSeeds$$' -seeds=$(or $(SEEDS),2000) -first=$(or $(FIRST),1) $(if $(TRACE),-narrate)

.PHONY: sim-mutants
sim-mutants: ## Switch off each replication rule in turn and show the seed that catches it
	$(SIM) -run='^TestEveryMutantIsCaught$$/$(MUTANT)' -mutant-seeds=$(or $(SEEDS),5000) -first=$(or $(FIRST),1)

.PHONY: fuzz
fuzz: ## Run every fuzz target for FUZZTIME (default 10s)
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' $(MODULES) | while IFS=': ' read -r file _ name; do \
		echo "==> $$name in $${file%/*}"; \
		go test -run='^$$' -fuzz="^$$name\$$" -fuzztime=$(or $(FUZZTIME),10s) -fuzzminimizetime=100x \
			"./$${file%/*}" </dev/null || exit 1; \
	done

FUZZ_HANDLERS := go test -C broker/internal/fuzz -run='^$$' -fuzzminimizetime=20x

.PHONY: fuzz-handlers
fuzz-handlers: ## Fuzz every request handler of the broker and the controller, for ten minutes in all
	$(FUZZ_HANDLERS) -fuzz=FuzzBroker -fuzztime=$(or $(FUZZTIME),7m)
	$(FUZZ_HANDLERS) -fuzz=FuzzController -fuzztime=$(or $(FUZZTIME),3m)

.PHONY: bench
bench: build ## Measure Klamm beside Apache Kafka, in about two hours; ARGS=-help lists the choices
	@KLAMM_BIN="$(CURDIR)/bin" go run ./e2e/bench $(ARGS)

.PHONY: lint
lint: golangci-lint lint-clients lint-console ## Run the linters of Go, shell, Python, JavaScript and Java
	@unformatted=$$(gofmt -l $(MODULES)) && test -z "$$unformatted" || \
		{ echo "run gofmt -w on:" $$unformatted; exit 1; }
	go vet work
	"$(TOOLS)/golangci-lint" run --allow-serial-runners $(MODULES:%=./%/...)
	$(call need,shellcheck)
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

# compose-spec is the loader that Docker Compose uses, as a program.
VALIDATORS := $(dir $(TOOLS))validators
.PHONY: lint-deploy
lint-deploy: ## Check deploy/ with the validator of each format; needs systemd-analyze and promtool
	$(call need,python3 systemd-analyze systemd-sysusers promtool)
	@cmp -s deploy/validators.txt "$(VALIDATORS)/validators.txt" || { \
		echo "installing validators in $(VALIDATORS)" && python3 -m venv --clear "$(VALIDATORS)" && \
		"$(VALIDATORS)/bin/pip" install --quiet --disable-pip-version-check -r deploy/validators.txt && \
		cp deploy/validators.txt "$(VALIDATORS)"; }
	@go version -m "$(VALIDATORS)/bin/cmd" 2>/dev/null | grep -qF v$(COMPOSE_VERSION) || \
		GOBIN="$(VALIDATORS)/bin" go install github.com/compose-spec/compose-go/v2/cmd@v$(COMPOSE_VERSION)
	ln -sf cmd "$(VALIDATORS)/bin/compose-spec"
	PATH="$(VALIDATORS)/bin:$$PATH" deploy/lint.sh

.PHONY: golangci-lint
golangci-lint:
	@"$(TOOLS)/golangci-lint" version --short 2>/dev/null | grep -qxF $(GOLANGCI_VERSION) || { \
		echo "installing golangci-lint $(GOLANGCI_VERSION) in $(TOOLS)"; \
		GOBIN="$(TOOLS)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION); }

.PHONY: clean
clean: ## Remove bin/ and dist/; the data of `make run` in .dev/ stays
	rm -rf bin dist
