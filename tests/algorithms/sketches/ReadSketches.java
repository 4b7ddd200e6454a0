import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.datasketches.common.ArrayOfStringsSerDe;
import org.apache.datasketches.frequencies.ItemsSketch;
import org.apache.datasketches.hll.HllSketch;
import org.apache.datasketches.kll.KllDoublesSketch;
import org.apache.datasketches.memory.Memory;
import org.apache.datasketches.theta.Sketches;
import org.apache.datasketches.tuple.arrayofdoubles.ArrayOfDoublesSketches;

/** Prints one number for each file, whose name starts with its family. */
public class ReadSketches {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      Memory bytes = Memory.wrap(Files.readAllBytes(Path.of(file)));
      System.out.println(read(Path.of(file).getFileName().toString().split("-")[0], bytes));
    }
  }

  static double read(String family, Memory bytes) {
    switch (family) {
      case "theta":
        return Sketches.heapifySketch(bytes).getEstimate();
      case "hll":
        return HllSketch.heapify(bytes).getEstimate();
      case "kll":
        var ranks = KllDoublesSketch.heapify(bytes);
        return ranks.isEmpty() ? 0 : ranks.getQuantile(0.5);
      case "frequent":
        return ItemsSketch.getInstance(bytes, new ArrayOfStringsSerDe()).getUpperBound("é0");
      default:
        var keys = ArrayOfDoublesSketches.heapifySketch(bytes);
        double sum = 0;
        for (double[] values : keys.getValues()) {
          sum += values[1];
        }
        return sum / keys.getTheta();
    }
  }
}
