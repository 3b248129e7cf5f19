// Loopback is propeller for the tests: the same controller, without the metrics server that the stock command opens on
// every interface. Its argument is propeller's configuration file.
package main

import (
	"context"
	"log"
	"os"

	"github.com/flyteorg/flyte/flytepropeller/pkg/controller"
	propeller "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
	"github.com/flyteorg/flyte/flytestdlib/config"
	"github.com/flyteorg/flyte/flytestdlib/config/viper"
	"github.com/flyteorg/flyte/flytestdlib/contextutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils/labeled"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	_ "retryd/flyte"
)

func main() {
	ctx := context.Background()
	if err := viper.NewAccessor(config.Options{SearchPaths: os.Args[1:], StrictMode: true}).UpdateConfig(ctx); err != nil {
		log.Fatal(err)
	}
	labeled.SetMetricKeys(contextutils.ProjectKey)
	settings, scope := propeller.GetConfig(), promutils.NewScope("flyte")
	caches, err := controller.CreateControllerManager(ctx, settings, manager.Options{
		NewCache:  executors.NewCache,
		NewClient: executors.BuildNewClientFunc(scope),
		Metrics:   server.Options{BindAddress: "0"},
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(controller.StartControllerManager(ctx, caches)) }()
	log.Fatal(controller.StartController(ctx, settings, "all", caches, &scope))
}
