package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/billing"
	"github.com/hookonce/hookonce/worker/postgres"
)

// A program that builds its own worker brings the database up to date, and then keeps it so.
func Example() {
	ctx, database := context.Background(), postgres.Config{URL: os.Getenv("DATABASE_URL")}
	awsConfig, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	db, err := postgres.Open(awsConfig, database)
	if err != nil {
		log.Fatal(err)
	}
	if err := db.Sync(ctx, "hookonce", nil); err != nil {
		log.Fatal(err)
	}
	db.Close()

	w, err := worker.New(ctx, worker.Config{AWS: awsConfig}, billing.Register, postgres.Register(database))
	if err != nil {
		log.Fatal(err)
	}
	log.Print(w.Run(ctx))
}

func ExampleOpen() {
	_, err := postgres.Open(aws.Config{}, postgres.Config{URL: "postgres://shop@db.example/shop?sslmode=disable"})
	fmt.Println(err)
	// Output: Config.URL: sslmode=disable could send payments unencrypted to another machine; remove it, or use sslmode=require
}
