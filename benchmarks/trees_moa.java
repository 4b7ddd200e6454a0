import com.yahoo.labs.samoa.instances.Instance;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import moa.classifiers.trees.HoeffdingAdaptiveTree;
import moa.streams.ArffFileStream;

/** Prints the CPU seconds and the accuracy of MOA's adaptive tree on an ARFF file that is read beforehand. */
public class TreesMoa {
    public static void main(String[] arguments) {
        var stream = new ArffFileStream(arguments[0], -1);
        stream.prepareForUse();
        var rows = new ArrayList<Instance>();
        while (stream.hasMoreInstances()) rows.add(stream.nextInstance().getData());
        var tree = new HoeffdingAdaptiveTree();
        tree.prepareForUse();
        tree.setModelContext(stream.getHeader());
        var clock = ManagementFactory.getThreadMXBean();
        long start = clock.getCurrentThreadCpuTime(), correct = 0;
        for (Instance row : rows) {
            if (tree.correctlyClassifies(row)) correct++;
            tree.trainOnInstance(row);
        }
        System.out.println((clock.getCurrentThreadCpuTime() - start) / 1e9 + " " + (double) correct / rows.size());
    }
}
